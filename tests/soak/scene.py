"""What the long runs share: something to hang cleanups on, and a process's vital signs."""

import contextlib

import psutil

from agentbridge import limits


class Scene(contextlib.ExitStack):
    """Stands in for a test case."""

    addCleanup = contextlib.ExitStack.callback


def vitals(broker):
    process = psutil.Process(broker.process.pid)
    memory = round(process.memory_info().rss / limits.MIB, 1)
    return {"MiB": memory, "threads": process.num_threads(), "descriptors": process.num_fds()}


def require_no_traceback(broker):
    for path in broker.home.glob("agentbridge.log*"):
        _, found, rest = path.read_text().partition("Traceback")
        assert not found, f"{broker.name} logged a traceback{rest[:3000]}"


def report(title, figures):
    print(f"  {title}: {'; '.join(f'{name} {value}' for name, value in figures.items())}", flush=True)
