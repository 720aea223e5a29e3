"""Finding the send that a transfer brought."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING

from agentbridge.errors import BridgeError, NotFound
from agentbridge.projects.packs import PACK_NAME, Description, read_description
from agentbridge.text import one_line

if TYPE_CHECKING:
    from agentbridge.client import Client

_ARRIVAL_SECONDS = 10


def arrived(client: Client, id: str) -> tuple[str | None, Description]:
    """The sender's address, unless the transfer has been cleaned from the list, and what it sent."""
    pack = client.home.inbox / id / PACK_NAME
    try:
        progress = client.transfer(id, wait=_ARRIVAL_SECONDS if pack.parent.exists() else 0)
    except NotFound:
        if not pack.exists():
            raise
        return None, _read(pack, is_project=False)
    if progress["direction"] != "receive":
        raise BridgeError(f"That transfer went from here to {progress['peer']}. It is applied on that PC.")
    if progress["status"] in ("cancelled", "failed"):
        raise BridgeError(f"That transfer never arrived: its status is {progress['status']}. Ask for it again.")
    if progress["status"] != "completed":
        raise BridgeError("That transfer is still on its way. A notice comes when it has arrived.")
    return progress["peer"], _read(pack, is_project="project" in progress)


def _read(pack: Path, *, is_project: bool) -> Description:
    try:
        with open(pack, "rb") as file:
            return read_description(file)
    except FileNotFoundError, IsADirectoryError:
        if pack.parent.exists() and not is_project:
            raise BridgeError(f"That transfer is plain files, not a project. They are in {pack.parent}.") from None
        raise BridgeError("That send has been cleaned from the inbox. Ask for it to be sent again.") from None


def ask_again(client: Client, sender: str | None, description: Description) -> str:
    cause = "This send builds on an earlier one that this PC no longer has, so nothing was changed."
    request = (
        f"Your send of the project {one_line(description['name'])} could not be applied: this PC no longer has an "
        "earlier send that it builds on. Please send the project again while the PCs are connected. "
        "That send will bring all that is missing."
    )
    if sender:
        with contextlib.suppress(BridgeError):
            client.send(sender, request)
            return f"{cause} {sender} has been asked to send the project again. Apply that send instead."
    return f"{cause} Ask for the project to be sent again, and apply that send instead."
