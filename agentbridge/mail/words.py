"""Text and searches, in the form that SQLite's full-text index takes.

SQLite ends a word at a space or a sign, and some scripts have neither between words. Those are indexed as overlapping
pairs of characters, so that any stretch of them is a phrase.
"""

import re
import unicodedata

from agentbridge.errors import InvalidInput

# The letters of Thai, Lao, Myanmar, Khmer, Korean (whose endings join the word), Japanese and Chinese.
_UNSPACED = re.compile(
    "[\u0e01-\u0e30\u0e32\u0e40-\u0e46\u0e81-\u0eb0\u0eb2\u0ec0-\u0ec6\u1000-\u102a\u1780-\u17b3\u3005-\u3007"
    "\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\U00020000-\U0003ffff]+"
)
_TERM = re.compile(r'"[^"]*"\*?|[^\s"]+')
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")
_MOST_TERMS = 32


def indexed(text: str) -> str:
    """Taking a message out of the index needs the words that went in, so this must never change its answer."""
    text = _normal(text)
    # The last character of a run follows its pairs, and the others come at the end, where they split no phrase.
    singles = sorted(set("".join(_UNSPACED.findall(text))))
    return " ".join([_UNSPACED.sub(lambda run: _pairs(run[0], last=True), text), *singles])


def expression(search: str) -> str:
    """An FTS5 query for all the words, "phrases" and prefixes* of `search`, none of which can act as an operator."""
    terms = _TERM.findall(re.sub("[\u201c\u201d]", '"', _normal(search)).replace("\0", " "))
    phrases = [_phrase(term) for term in terms if _LETTER_OR_DIGIT.search(term)]
    if not phrases:
        raise InvalidInput("A search finds words and numbers, and this has none. Give at least one.")
    if len(phrases) > _MOST_TERMS:
        raise InvalidInput(f"A search has at most {_MOST_TERMS} words. Give fewer, or put a phrase in quotes.")
    return " AND ".join(phrases)


def _phrase(term: str) -> str:
    text = term.rstrip("*").strip('"')
    letters = [found.span() for found in _LETTER_OR_DIGIT.finditer(text)]
    is_prefix = term.endswith("*")
    ending = next((run for run in _UNSPACED.finditer(text) if run.end() >= letters[-1][1]), None)
    rest = ""
    if ending:
        # This run may go on in the message, which then has a pair where the last character would stand alone.
        is_lone = len(ending[0]) == 1
        text, rest = text[: ending.start()], _pairs(ending[0], last=is_lone)
        is_prefix = is_lone and len(letters) > 1
    text = _UNSPACED.sub(lambda run: _pairs(run[0], last=True), text)
    return f'"{text}{rest}"{"*" if is_prefix else ""}'


def _pairs(run: str, *, last: bool) -> str:
    return f" {' '.join(run[start : start + 2] for start in range(len(run) - (not last)))} "


def _normal(text: str) -> str:
    """By Unicode 3.2, which is the same in every Python."""
    return unicodedata.ucd_3_2_0.normalize("NFKC", text)
