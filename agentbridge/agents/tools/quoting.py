"""Other people's text in a result: nothing in it is hidden or looks like an envelope, and none of it is lost."""

import json
import re

from agentbridge.client import Document

_UNSAFE = (
    # Controls, which clients drop or act on, and halves of characters, which cannot be encoded.
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff"
    # What reorders text, and what a model reads but the user cannot see.
    r"\xad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e01ef]"
    r"|<(?=\s{0,8}/?\s{0,8}(?i:peer-message|bridge-notice))"
)
_NEEDS_ESCAPING = re.compile(_UNSAFE)
_ESCAPED = re.compile(rf"\\|{_UNSAFE}")
_WHOLE_ESCAPES = re.compile(r"(?:[^\\]+|\\(?:[\\r]|x..|u.{4}|U.{8}))*+")


def escaped(text: str) -> str | None:
    """`text` with the backslash escapes of Python and `printf %b`, or None if it can be shown as it is."""
    return _ESCAPED.sub(_escape, text) if _NEEDS_ESCAPING.search(text) else None


def without_broken_escape(text: str) -> str:
    """For escaped text that has been cut short."""
    whole = _WHOLE_ESCAPES.match(text)
    return whole[0] if whole else text


def one_line(text: str) -> str:
    """For a sentence of ours that may quote another PC, and which nobody has to copy."""
    return _NEEDS_ESCAPING.sub(_escape, text).replace("\n", " ")


def quoted(text: str, longest: int = 300) -> str:
    """A peer's text outside an envelope, as a JSON string on one line."""
    text = text if len(text) <= longest else f"{text[:longest]}..."
    plain = json.dumps(text, ensure_ascii=not text.isprintable() or bool(_NEEDS_ESCAPING.search(text)))
    return plain.replace("<", "\\u003c").replace(">", "\\u003e")


def as_json(document: Document) -> str:
    return json.dumps(document).replace("<", "\\u003c")


def as_json_within(document: Document, room: int) -> str:
    """If the JSON is too long, its longest list is shortened and `omitted` says by how much."""
    document = dict(document)
    while len(text := as_json(document)) > room:
        lists = {name: value for name, value in document.items() if isinstance(value, list) and value}
        if not lists:
            break
        longest = max(lists, key=lambda name: len(json.dumps(lists[name])))
        dropped = 1 + len(lists[longest]) // (2 if len(text) > 4 * room else 8)
        omitted = document.setdefault("omitted", {})
        omitted[longest] = omitted.get(longest, 0) + dropped
        document[longest] = lists[longest][:-dropped]
    return text


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    # To printf, \x80 and above are bytes and not characters.
    return f"\\u{code:04x}" if 0x80 <= code <= 0xFF else r"\x3c" if match[0] == "<" else ascii(match[0])[1:-1]
