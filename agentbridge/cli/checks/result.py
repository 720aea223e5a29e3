"""What a check finds."""

from typing import NamedTuple


class Check(NamedTuple):
    """The `detail` of a failure says what is wrong and then how to mend it."""

    name: str
    ok: bool
    detail: str


def passed(name: str, detail: str) -> Check:
    return Check(name, True, detail)


def failed(name: str, *sentences: str) -> Check:
    return Check(name, False, " ".join(sentences))
