from twisted.logger import formatEvent, globalLogPublisher


def watch_log(case):
    """A list that gains each line logged from now until the test ends."""
    lines = []

    def observe(event):
        lines.append(formatEvent(event))

    globalLogPublisher.addObserver(observe)
    case.addCleanup(globalLogPublisher.removeObserver, observe)
    return lines
