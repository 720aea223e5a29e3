"""Transfers on disk: `<id>.json`, and in the folder `<id>` its manifest, parts and journal. All of this blocks.

`agentbridge.settled` lists, oldest first, the ids of those that have ended and owe nothing, so that a start need not
read them. It is never synced: a line that is lost only has that transfer read, and its debts paid, once more.
"""

import contextlib
import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from agentbridge.errors import BridgeError, InvalidInput
from agentbridge.home import Home
from agentbridge.system.files import make_private_folder, open_private, replace_file
from agentbridge.system.sharing import remove_unless_held
from agentbridge.transfer.faults import is_passing
from agentbridge.transfer.record import FORMAT, Contents, Transfer
from agentbridge.wire.schema import UUID, Document, structure, unstructure


class StateFiles:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._settled = home.transfers / "agentbridge.settled"

    def path(self, id: str) -> Path:
        return self._home.transfers / f"{id}.json"

    def folder(self, id: str) -> Path:
        return self._home.transfers / id

    def make_folder(self, id: str) -> Path:
        self._make_parents()
        make_private_folder(self.folder(id))
        return self.folder(id)

    def stems(self) -> set[str]:
        """Of every state file. Not all need be ids."""
        try:
            return {name[:-5] for name in os.listdir(self._home.transfers) if name.endswith(".json")}
        except FileNotFoundError, NotADirectoryError:
            return set()

    def write(self, transfer: Transfer) -> None:
        self._make_parents()
        replace_file(self.path(transfer.id), json.dumps(unstructure(transfer)).encode())

    def read(self, id: str) -> Transfer | None:
        """None for a Node broker's file. An older format stays as it is until the next `write` replaces it whole."""
        path = self.path(id)
        try:
            document = structure(json.loads(path.read_bytes()), Document)
            if "agentbridgeFormat" not in document or not UUID.pattern.fullmatch(id):
                return None
            written_in = structure(document["agentbridgeFormat"], int)
            if written_in > FORMAT:
                raise BridgeError(f"{path} was written by a newer agent-bridge. Upgrade this one to see that transfer.")
            for number in range(written_in + 1, FORMAT + 1):
                document = {**_MIGRATIONS[number](document), "agentbridgeFormat": number}
            transfer = structure(document, Transfer)
            can_go_on = transfer.pc and (transfer.direction == "receive" or transfer.selection)
            if transfer.id == id and (transfer.ended or can_go_on):
                return transfer
        except (OSError, ValueError, KeyError, RecursionError, InvalidInput) as error:
            if is_passing(error):
                raise
        raise BridgeError(f"{path} is damaged, so that transfer cannot go on. Delete the file, and send it again.")

    def settled(self) -> list[str]:
        try:
            return self._settled.read_text(encoding="ascii", errors="replace").split()
        except OSError:
            return []

    def add_settled(self, ids: Iterable[str]) -> None:
        with contextlib.suppress(OSError), open(self._settled, "ab", opener=open_private) as file:
            # The line break comes first, to end a line that a crash has torn.
            file.write("".join(f"\n{id}" for id in ids).encode())

    def keep_settled(self, ids: list[str]) -> None:
        """In place of all that are listed. This needs no free space but what the list itself gives up."""
        with contextlib.suppress(FileNotFoundError):
            remove_unless_held(self._settled)
        if ids:
            self.add_settled(ids)

    def _make_parents(self) -> None:
        # A home that has been deleted must not be made again.
        self._home.path.stat()
        make_private_folder(self._home.network)
        make_private_folder(self._home.transfers)


def _to_format_2(old: Document) -> Document:
    selection = structure(old.get("selection", {}), Document)
    named = Contents.asked_for(structure(old.get("requested") or selection.get("paths", []), list[str]))
    skipped = structure(old.get("skipped", []), list[str])
    totals = {"bytes": old.get("totalBytes", 0), "files": old.get("totalFiles", 0)}
    steps = {"dispatched": "dispatched", "accepted": "accepted", "listed": "offered"}
    reach = "whole" if old["status"] == "completed" else next((steps[key] for key in steps if old.get(key)), "nothing")
    return {
        **old,
        "activeAt": old["updatedAt"],
        "contents": {**unstructure(named), **totals},
        "cover": {"skipped": [line[:512] for line in skipped]} if skipped else {},
        "reach": reach,
        "owed": [debt for debt in ("notice", "farewell") if old.get(f"{debt}Due")],
        **({"wish": {"paths": old["requested"]}} if "requested" in old else {}),
    }


# Each takes a document of the format before. One that is released never changes.
_MIGRATIONS: dict[int, Callable[[Document], Document]] = {2: _to_format_2}
