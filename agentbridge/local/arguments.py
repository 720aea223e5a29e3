"""Checking a client's arguments against the annotations of the operation that they are for."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from agentbridge.errors import InvalidInput
from agentbridge.wire.schema import Document, structure


def check_arguments(operation: Callable[..., Any], given: Document) -> Document:
    kinds, required = _parameters(operation)
    if not required <= given.keys() <= kinds.keys():
        wrong = ", ".join(sorted((required - given.keys()) | (given.keys() - kinds.keys())))
        raise InvalidInput(f"{operation.__name__} has missing or unknown arguments: {wrong[:200]}")
    return {name: structure(value, kinds[name], name) for name, value in given.items()}


@functools.cache
def _parameters(operation: Callable[..., Any]) -> tuple[dict[str, Any], set[str]]:
    """The type of each argument that a client may give, and the names of those that it must."""
    open_to_clients = [p for p in inspect.signature(operation).parameters.values() if p.name != "caller"]
    required = {each.name for each in open_to_clients if each.default is each.empty}
    return {each.name: each.annotation for each in open_to_clients}, required
