"""Keeping pairing codes out of errors. People paste codes into the wrong field, and a refusal may quote that field."""

import re

from agentbridge.errors import InvalidInput
from agentbridge.wire.codes import read_code

ERROR_CHARACTERS = 2000
WITHHELD = "[code withheld]"

# The start of a long code with all that it wraps onto, a bare key, or a run longer than any name.
_LONG = re.compile(r"eyj(?:\s*[\w-]){21,}|[\w-]{65,}|[0-9a-f]{64}", re.ASCII | re.IGNORECASE)
# A lookahead, since the four-letter word before a code starts a match that overlaps it.
_FIVE_GROUPS = re.compile(r"(?<![^\W_])(?<![^\W_]-)(?=([^\W_]{4}(?:[\s-]*[^\W_]{4}){4})(?!-?[^\W_]))")
_AS_SHOWN = re.compile(r"\w{4}(-\w{4}){4}")


def screened(text: str) -> str:
    text = _LONG.sub(WITHHELD, text)[:ERROR_CHARACTERS]
    for groups in _FIVE_GROUPS.findall(text):
        if _is_short_code(groups):
            text = text.replace(groups, WITHHELD)
    return text


def _is_short_code(groups: str) -> bool:
    """Words and names fail the checksum. So does a code with a typo, which is told by its hyphens."""
    try:
        read_code(groups)
    except InvalidInput:
        return bool(_AS_SHOWN.fullmatch(groups))
    return True
