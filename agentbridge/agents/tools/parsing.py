"""A tool's arguments as models really give them, which is often with every parameter filled in."""

import contextlib
import json
from typing import Any

from pydantic import ValidationError

from agentbridge.agents import catalog
from agentbridge.errors import InvalidInput

_NOTHING = ("", "null", "none", "nil", "undefined", "n/a", "00000000-0000-0000-0000-000000000000")
# In these, a word such as "null" may be meant.
_FREE_TEXT = ("search",)
# For these, * means no filter.
_FILTERS = ("from", "peer", "conversation_id")


def parse(name: str, arguments: dict[str, Any]) -> catalog.Arguments:
    if name not in catalog.TOOLS:
        raise InvalidInput(f"There is no such tool. The tools are {', '.join(catalog.TOOLS)}.")
    schema = catalog.schema_of(catalog.TOOLS[name])
    given = {}
    for key, value in arguments.items():
        parameter = schema["properties"].get(key, {})
        value = _reshaped(key, value, parameter)
        if key in schema.get("required", ()) or not _is_filler(key, value, parameter):
            given[key] = value
    try:
        return catalog.TOOLS[name].model_validate(given)
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5])
        known = ", ".join(schema["properties"]) or "no parameters"
        raise InvalidInput(f"Wrong arguments ({faults}). `{name}` takes {known}.") from None


def _reshaped(key: str, value: object, parameter: dict[str, Any]) -> object:
    if parameter.get("type") == "array":
        if isinstance(value, str):
            value = _as_list(value)
        if isinstance(value, list) and key != "paths":
            return [item for item in value if not _is_filler(key, item, {})]
    if key == "to" and isinstance(value, list) and all(isinstance(name, str) for name in value):
        return ",".join(value)
    return value


def _as_list(text: str) -> list[Any]:
    """One item, or a list that came as JSON text."""
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(items := json.loads(text), list) and all(isinstance(item, str) for item in items):
            return items
    return [text]


def _is_filler(key: str, value: object, parameter: dict[str, Any]) -> bool:
    if isinstance(value, str):
        word = value.strip().lower()
        if not word or (word in _NOTHING and key not in _FREE_TEXT) or (word == "*" and key in _FILTERS):
            return True
    # Zero stands for "not given" wherever it is not allowed.
    return value is None or value == [] or (value in (0, "0") and parameter.get("minimum") == 1)
