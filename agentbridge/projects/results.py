"""What sending and applying give back."""

from typing import TypedDict


class Applied(TypedDict):
    folder: str
    # The files that changed, or that would have if `written` is false.
    changed: list[str]
    conflicts: list[str]
    written: bool
    # What the sender did not send, each with the reason.
    leftOut: list[str]
    # Those of `changed` that agents, editors and shells act on without being asked.
    runByTools: list[str]
    # Sentences: what happened, and what to do next.
    notes: list[str]
