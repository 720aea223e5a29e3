"""What can be asked of a broker, by subject. Front ends call these and nothing below them.

Each method marked `@operation` is offered on the local socket under its own name. It returns a JSON document or
raises `BridgeError`. A `caller` is the session that asks: a connection's own once it has joined, else `console`.
"""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from agentbridge.wire.schema import Whole

Operation = Callable[..., Coroutine[Any, Any, Any]]
Count = Annotated[int, Whole(1)]


_MARKED: set[Operation] = set()


def operation[F: Operation](method: F) -> F:
    _MARKED.add(method)
    return method


def operations_of(*subjects: object) -> dict[str, Operation]:
    return {
        name: getattr(subject, name)
        for subject in subjects
        for name, member in vars(type(subject)).items()
        if callable(member) and member in _MARKED
    }
