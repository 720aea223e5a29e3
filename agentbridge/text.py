"""Making other people's text safe to show."""

import re

# Controls drive terminals, bidirectional overrides reorder what is shown, and lone surrogates cannot be encoded.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out whatever a terminal would act on, but for tabs and line breaks."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """Like `printable`, for text that must not start a line of its own."""
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")
