"""JSON with comments and trailing commas, in which opencode keeps its settings."""

import json
import re
from collections.abc import Iterator

from agentbridge.agents.install.settings import SettingsFile

_STRING = r'"(?:[^"\\]|\\.)*"'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*[\s\S]*?\*/")
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[\]}}])")
_KEY = re.compile(rf"\s*,?\s*(?P<key>{_STRING})\s*:\s*")
_COMMA = re.compile(r"\s*,")


class JsoncFile(SettingsFile):
    def remove(self, *keys: str) -> None:
        """Cut the member under `keys` out of the text, which leaves the user's comments and layout alone."""
        text = self.read_text()
        commented = _blank(_COMMENT, text)
        plain = _blank(_TRAILING_COMMA, commented)
        value = plain.index("{")
        for key in keys:
            start, value, end = {name: span for name, *span in _members(plain, value)}[key]
        before = commented[:start].rstrip()
        if comma := _COMMA.match(commented, end):
            head, tail = text[:start], text[end : comma.end() - 1] + text[comma.end() :]
        elif before.endswith(","):
            head, tail = text[: len(before) - 1] + text[len(before) : start], text[end:]
        else:
            head, tail = text[:start], text[end:]
        if re.match(r"[ \t]*\n", tail):
            head = re.sub(r"\n[ \t]*\Z", "", head)
        self.write_text(head + tail)

    def _parse(self, text: str) -> object:
        return super()._parse(_blank(_TRAILING_COMMA, _blank(_COMMENT, text)))


def _blank(pattern: re.Pattern[str], text: str) -> str:
    """Spaces in place of what matches outside strings, so that everything else keeps its position."""
    return pattern.sub(lambda match: match[1] or re.sub(r".", " ", match[0]), text)


def _members(plain: str, brace: int) -> Iterator[tuple[str, int, int, int]]:
    """The name, the start, the value's start and the end of each member of the object that opens at `brace`."""
    end = brace + 1
    while match := _KEY.match(plain, end):
        _, end = json.JSONDecoder().raw_decode(plain, match.end())
        yield json.loads(match["key"]), match.start("key"), match.end(), end
