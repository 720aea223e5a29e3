"""Why a transfer failed, in two wordings: the other PC is never told a local path."""

import errno

from agentbridge.errors import BridgeError, Refusal
from agentbridge.text import one_line
from agentbridge.wire import refusals

_ADVICE = {
    refusals.FETCH_FORBIDDEN: "Its owner can allow a folder with network.fetchRoots. Links are never followed.",
    refusals.TOO_LARGE: "Raise network.maxTransferBytes on both PCs, or send less.",
    refusals.NO_SUCH_PEER: "Check the name with `agent-bridge peers`.",
    refusals.BAD_FILE: "A file changed while the transfer was paused, or a disk is failing. Send it again.",
    refusals.NO_SPACE: "Free some space there, then try again.",
}


class Fault(Refusal):
    def __init__(self, public: str, local: str) -> None:
        super().__init__(one_line(public))
        self.local = one_line(local)


def is_passing(error: BaseException) -> bool:
    """Whether the same step may well succeed in a moment."""
    if isinstance(error, OSError):
        return error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS)
    return isinstance(error, Refusal) and str(error) in refusals.PASSING


def is_fatal(error: Exception) -> bool:
    """Whether it ends a transfer at the receiver. A plain refusal leaves things as they were."""
    return isinstance(error, Fault) or not (isinstance(error, Refusal) or is_passing(error))


def as_fault(error: Exception) -> Fault:
    if isinstance(error, Fault):
        return error
    if isinstance(error, Refusal):
        return Fault(str(error), str(error))
    if isinstance(error, OSError):
        public = f"{errno.errorcode.get(error.errno or 0, 'EIO')}: {error.strerror}"
        advice = " Free some space, then send it again." if error.errno in (errno.ENOSPC, errno.EDQUOT) else ""
        return Fault(public, f"{public}{f' ({error.filename})' if error.filename else ''}.{advice}")
    local = str(error) if isinstance(error, BridgeError) else "The broker hit a fault of its own. See its log."
    return Fault("the other PC could not go on; see `agent-bridge transfers` there", local)


def require_within_limit(size: int, most: int) -> None:
    if size > most:
        local = f"That is {size:,} bytes, and this PC moves at most {most:,} at a time."
        raise Fault(refusals.TOO_LARGE, f"{local} {_ADVICE[refusals.TOO_LARGE]}")


def reported_by(peer: str, text: str) -> Fault:
    """For the words that another PC refused or gave up with."""
    pc = peer.partition("/")[0]
    return Fault(text, f"{pc} says: {text}. {_ADVICE.get(text, '')}".rstrip())
