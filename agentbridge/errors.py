"""Failures that are somebody's to act on. Any other exception is a bug."""


class BridgeError(Exception):
    """A failure whose text tells a person the cause and the next step. It never holds a secret."""


class InvalidInput(BridgeError):
    """A value has the wrong type or shape."""


class NotFound(BridgeError):
    """No message, transfer or pairing goes by that name or id."""


class NotRunning(BridgeError):
    """No broker answers for this home, or it went away during a call."""


class ShutOut(NotRunning):
    """This process may not reach the broker, as when it runs in a coding client's sandbox."""


class NotConnected(BridgeError):
    """The other PC is away, and the caller did not want anything queued for it."""


class Refusal(BridgeError):
    """One broker's refusal of another's request. The text crosses the link, so it holds no local path."""


class NoAnswer(Refusal):
    """The link ended, or time ran out, before a request was answered. It may have been carried out."""


class ProtocolError(Exception):
    """The other end of a connection broke the protocol, and loses the connection for it."""
