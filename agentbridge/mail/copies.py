"""History has a copy of a message for each recipient. Front ends show it once, so this imports nothing heavy."""

import itertools

from agentbridge.results import PastMessage


def fold(copies: list[PastMessage]) -> list[PastMessage]:
    """The first copy of each message, with `to` naming every recipient and what became of theirs."""
    messages = [list(same) for _, same in itertools.groupby(copies, key=lambda copy: copy["id"])]
    return [same[0] | {"to": ", ".join(map(_fate, same))} for same in messages]


def _fate(copy: PastMessage) -> str:
    host = f"{copy['host']}/" if "host" in copy else ""
    return f"{host}{copy['recipient']} ({copy['state']})"
