"""The file that carries a send: one line of JSON that describes it, then a git pack."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, TypedDict

from agentbridge.errors import BridgeError
from agentbridge.projects.versions import MOST_COPIES, Version

PACK_NAME = "project.pack"
DIFF_NAME = "changes.diff"
FORMAT = 1
ID = re.compile("[0-9a-f]{16}")
MOST_COMMITS = 4000
MOST_BASES = 16
MOST_LEFT_OUT = 100

_DESCRIPTION_BYTES = 1 << 20

Check = Callable[[Any], object]


class Need(TypedDict):
    send: str
    # The transfer that took it to the recipient, where it may lie unapplied.
    transfer: str | None


class Send(TypedDict):
    format: int
    project: str
    name: str
    version: Version
    # The version's tree plus what was included by name, which is thus in no base and is never passed on.
    files: str
    branch: str | None
    # The way from the top of the repository to the folder, if only that folder was sent.
    prefix: str
    # A commit that holds the long lists of `ancestry.Details`, so that they travel only when they change.
    details: str
    # Earlier versions that the recipient may have to merge against.
    bases: list[Version]
    leftOut: list[str]


class Description(Send):
    # The sends that the pack builds on, and the commits that are in it.
    needs: list[Need]
    commits: list[str]


class BadPack(BridgeError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"This send cannot be used: {reason}. Nothing was changed. Ask for it to be sent again.")


def text(pattern: str) -> Check:
    return lambda value: isinstance(value, str) and re.fullmatch(pattern, value, re.DOTALL)


def items(check: Check, most: int) -> Check:
    return lambda value: isinstance(value, list) and len(value) <= most and all(map(check, value))


def fields(**checks: Check) -> Check:
    return lambda value: isinstance(value, dict) and all(key in value and checks[key](value[key]) for key in checks)


def _optional(check: Check) -> Check:
    return lambda value: value is None or check(value)


def _is_clock(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and len(value) <= MOST_COPIES
        and all(ID.fullmatch(copy) and type(number) is int and 0 < number < 2**53 for copy, number in value.items())
    )


def _is_version(value: Any) -> object:
    shape = fields(origin=text(ID.pattern), clock=_is_clock, tree=is_object, head=_optional(is_object))
    return shape(value) and value["origin"] in value["clock"]


is_object = text("[0-9a-f]{40}|[0-9a-f]{64}")
_is_description = fields(
    project=text(ID.pattern),
    name=text(".{0,255}"),
    version=_is_version,
    files=is_object,
    branch=_optional(text(r"(?!-|.*\.\.)[^\x00-\x20\ud800-\udc7f]{1,255}")),
    prefix=text(r"(?:(?!\.\.?/)[^/\x00\ud800-\udc7f]{1,255}/){0,256}"),
    details=is_object,
    bases=items(_is_version, MOST_BASES),
    leftOut=items(text(".{0,5000}"), MOST_LEFT_OUT + 1),
    needs=items(fields(send=text(r"[0-9a-f]{16}-\d{1,16}"), transfer=_optional(text("[0-9a-f-]{36}"))), 64),
    commits=items(is_object, MOST_COMMITS),
)


def first_line(description: Description) -> bytes:
    return json.dumps(description, separators=(",", ":")).encode() + b"\n"


def read_description(file: IO[bytes]) -> Description:
    """Leaves `file` at the start of the pack."""
    try:
        description: Description = json.loads(file.readline(_DESCRIPTION_BYTES))
        if description["format"] > FORMAT:
            raise BridgeError("This send comes from a newer agent-bridge. Upgrade the one on this PC.")
        if _is_description(description):
            return description
    except ValueError, TypeError, KeyError, RecursionError:
        pass
    raise BadPack("its description is damaged")


def description_in(folder: Path) -> Description | None:
    """None unless that folder of the inbox holds a send that can be read."""
    try:
        with open(folder / PACK_NAME, "rb") as file:
            return read_description(file)
    except OSError, BridgeError:
        return None
