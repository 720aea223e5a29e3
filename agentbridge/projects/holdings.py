"""What this PC has of a project. The broker reads this too, so nothing here runs git."""

import contextlib
import json
import os
from pathlib import Path
from typing import TypedDict

from agentbridge.home import Home
from agentbridge.projects.packs import FORMAT, ID, Description, Send, description_in
from agentbridge.projects.versions import Version, name_of

# Past this many sends that were never applied, the next is made to stand alone.
_LONGEST_CHAIN = 500
_MOST_TOLD = 32


class Held(TypedDict):
    send: Send
    # Every commit that it consists of, whichever pack brought it.
    commits: list[str]
    # By PC, "" being this one: the transfer that took it there, or None if it came from there.
    exchanged: dict[str, str | None]


class Catalog(TypedDict):
    """Of a store. It is only a cache: what it loses is unpacked or sent again."""

    format: int
    # By name, oldest first.
    sends: dict[str, Held]
    # Versions that are here only to be merged against.
    bases: dict[str, Version]
    # Each is in the store with all its files. Its parents may not be.
    commits: list[str]
    packs: list[str]
    # The packs' size when they last held nothing needless.
    tidy_bytes: int
    # Transfers whose packs failed the checks.
    refused: list[str]


def projects_folder(home: Home) -> Path:
    return home.path / "projects"


def store_folder(home: Home, project: str) -> Path:
    return projects_folder(home) / "stores" / project


def read_catalog(store: Path) -> Catalog:
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
        catalog: Catalog = json.loads((store / "catalog.json").read_bytes())
        if catalog["format"] == FORMAT and set(catalog["packs"]) <= set(os.listdir(store / "objects" / "pack")):
            return catalog
    return {"format": FORMAT, "sends": {}, "bases": {}, "commits": [], "packs": [], "tidy_bytes": 0, "refused": []}


def versions_in(catalog: Catalog) -> list[Version]:
    """All whose files are in the store, the sends last."""
    sends = [held["send"] for held in catalog["sends"].values()]
    bases = {name_of(base): base for send in sends for base in send["bases"]}
    others = [version for name, version in (catalog["bases"] | bases).items() if name not in catalog["sends"]]
    return [*others, *(send["version"] for send in sends)]


def unpacking_order(home: Home, catalog: Catalog, project: str, transfer: str) -> dict[str, Description] | None:
    """The transfers in the inbox to unpack, ending with `transfer`. None if something that they build on is gone."""
    order: dict[str, Description] = {}
    held = set(catalog["sends"])
    way: list[tuple[str, Description]] = []
    following: str | None = transfer
    for _ in range(_LONGEST_CHAIN):
        found = description_in(home.inbox / following) if following and following not in catalog["refused"] else None
        if following is None or found is None or found["project"] != project:
            return None
        way.append((following, found))
        while not (lacking := [need for need in way[-1][1]["needs"] if need["send"] not in held]):
            id, description = way.pop()
            order[id] = description
            held.add(name_of(description["version"]))
            if not way:
                return order
        following = lacking[0]["transfer"]
    return None


def held_sends(home: Home, project: str, transfers: list[str]) -> list[str]:
    """The names of the latest sends that are in the store, or can be put there from those transfers."""
    if not ID.fullmatch(project):
        return []
    catalog = read_catalog(store_folder(home, project))
    orders = [unpacking_order(home, catalog, project, transfer) or {} for transfer in transfers]
    waiting = [name_of(description["version"]) for order in orders for description in order.values()]
    return list(dict.fromkeys([*list(catalog["sends"])[-_MOST_TOLD:], *waiting[-_MOST_TOLD:]]))
