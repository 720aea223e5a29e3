"""Taking a pairing code from the person. Using it is the broker's job."""

import base64
import json
import re
import sys

import click

from agentbridge import limits
from agentbridge.errors import BridgeError, InvalidInput
from agentbridge.wire import codes

# How base64 begins when it holds a JSON object.
_LONG_CODE_START = "eyJ"


def read_code() -> str:
    """Ask for a code on a terminal, or else take all of stdin."""
    if sys.stdin.isatty():
        code = prompt_for_code()
    else:
        code = sys.stdin.buffer.read(16 * limits.CODE_CHARACTERS).decode("utf-8-sig", "replace")
    if not code.strip():
        raise BridgeError("No code was given. Run `agent-bridge pair` on the other PC to get one.")
    return _without_label(code)


def prompt_for_code() -> str:
    """Read on until a wrapped paste is whole, so that the rest of it does not land in the shell."""
    lines = [click.prompt("Code from the other PC", err=True)]
    while lines[-1].strip() and _is_cut_short("".join(lines)):
        lines.append(click.prompt("The rest of it, or Enter", default="", show_default=False, err=True))
    return _without_label("\n".join(lines))


def is_code(*words: str) -> bool:
    try:
        codes.read_code(" ".join(words))
    except InvalidInput:
        return False
    return True


def _without_label(pasted: str) -> str:
    """People copy the whole line that shows a code. A code may itself begin with CODE, hence the check."""
    rest = re.sub(r"(?i)^\s*(pairing )?code\b:?", "", pasted)
    return rest if is_code(rest) else pasted


def _is_cut_short(text: str) -> bool:
    code = re.sub(r"[^A-Za-z0-9_-]", "", text)
    if not code.startswith(_LONG_CODE_START):
        return False
    try:
        json.loads(base64.urlsafe_b64decode(code + "=="))
    except ValueError:
        return len(code) < limits.CODE_CHARACTERS
    return False
