"""Keeping stores small as they are used, and deleting those that no longer are."""

import contextlib
import os
from pathlib import Path

from agentbridge.errors import BridgeError
from agentbridge.home import Home
from agentbridge.projects import outlines, versions
from agentbridge.projects.commands import Commands, recent_git
from agentbridge.projects.copies import Copy, all_copies, copies_folder, key_of
from agentbridge.projects.holdings import projects_folder
from agentbridge.projects.packs import Description, description_in
from agentbridge.projects.store import Store, algorithm_of, exclusive, remove, turn
from agentbridge.projects.unpacking import unpack
from agentbridge.system.files import sync

UNDOABLE = 8

_RECENT_SENDS = 8
_MOST_PACKS = 64
_SLACK_BYTES = 4 << 20
# The broker removes a pack when its transfer ends. One that it never got is given longer than any transfer waits.
_ABANDONED_MS = 60 * 86_400_000


def tidy(store: Store) -> None:
    """Save the catalog. Now and then, first drop what nothing needs and put the rest in one pack."""
    store.save()
    catalog = store.catalog
    if len(catalog["packs"]) <= 2 * _MOST_PACKS and store.size() <= 2 * catalog["tidy_bytes"] + _SLACK_BYTES:
        return
    copies = [copy for copy in all_copies(store.home) if copy["project"] == store.project]
    names = _needed_versions(store, copies)
    catalog["bases"] = {name: version for version in store.versions() if (name := versions.name_of(version)) in names}
    catalog["sends"] = {name: held for name, held in catalog["sends"].items() if name in names}
    trees = [version["tree"] for version in catalog["bases"].values()]
    for copy in copies:
        steps = [*copy["applies"], *filter(None, [copy["writing"]])]
        trees += [copy["tree"] or store.empty, *(tree for step in steps for tree in (step["before"], step["after"]))]
    wanted = {*map(store.wrapper, trees), *(commit for held in catalog["sends"].values() for commit in held["commits"])}
    wanted, store.commits = wanted & store.commits, set()
    pack = store.keep(sorted(wanted))
    sync([], [store.packs])
    kept = [name for name in os.listdir(store.packs) if pack and name.startswith(pack.stem)]
    catalog["tidy_bytes"] = sum((store.packs / name).stat().st_size for name in kept)
    store.save(kept)
    for name in set(os.listdir(store.packs)).difference(kept):
        remove(store.packs / name)


def _needed_versions(store: Store, copies: list[Copy]) -> set[str]:
    catalog, known = store.catalog, store.versions()
    names = set(list(catalog["sends"])[-_RECENT_SENDS:])
    names.update({pc: name for name, held in catalog["sends"].items() for pc in held["exchanged"]}.values())
    names.update([name for name, version in catalog["bases"].items() if not version["origin"]][-2:])
    names.update(versions.name_of(version) for copy in copies for version in versions.frontier(copy["clock"], known))
    for description in _in_inbox(store.home).values():
        applied = any(versions.contains(copy["clock"], description["version"]) for copy in copies)
        if description["project"] == store.project and not applied:
            names.update(need["send"] for need in description["needs"])
            names.update(map(versions.name_of, [description["version"], *description["bases"]]))
    return names


def clean(home: Home, before_ms: float, apply: bool, inbox: bool) -> dict[str, int]:
    """`{count, bytes}` of the projects that were last sent or applied before then. With `apply`, they are deleted.

    With `inbox`, the caller is about to delete the inbox's old folders, so what newer sends need of them is stored.
    """
    if apply and inbox:
        _unpack_newer(home, before_ms)
    if not projects_folder(home).exists():
        return {"count": 0, "bytes": 0}
    with turn(home) as options:
        copies = [copy for copy in all_copies(home) if _exists(home, copy)]
        awaited = {each["project"] for id, each in _in_inbox(home).items() if not _is_old(home.inbox / id, before_ms)}
        awaited.update(copy["project"] for copy in copies if copy["writing"])
        stores = {store.name: store for store in (projects_folder(home) / "stores").glob("*")}
        old = {name: store for name, store in stores.items() if name not in awaited and _is_old(store, before_ms)}
        # A folder's record and outline stay as long as it does, since they say which sends are in there.
        spared = {copy["key"] + suffix for copy in copies for suffix in (".json", outlines.SUFFIX)}
        spared.update(f"{copy['key']}.index" for copy in copies if copy["project"] in stores.keys() - old.keys())
        doomed = [
            *old.values(),
            *(path for path in copies_folder(home).glob("*") if path.name not in spared and _is_old(path, before_ms)),
            *(path for path in home.outgoing_packs.glob("*") if _is_old(path, before_ms - _ABANDONED_MS)),
        ]
        size = sum(file.lstat().st_size for path in doomed for file in [path, *path.rglob("*")] if file.is_file())
        if apply:
            for copy in (copy for copy in copies if copy["project"] in old):
                # Without one, as on a full disk, the next apply only finds more conflicts.
                with contextlib.suppress(BridgeError, OSError):
                    git = Commands(recent_git(), options, projects_folder(home))
                    outlines.leave_outline(Store(home, git, copy["project"], algorithm_of(copy["tree"])), copy)
            for path in doomed:
                remove(path)
    return {"count": len(old), "bytes": size}


def _unpack_newer(home: Home, before_ms: float) -> None:
    for id, description in _in_inbox(home).items():
        if description["needs"] and not _is_old(home.inbox / id, before_ms):
            # If this fails, as on a full disk, applying asks for the project again.
            with contextlib.suppress(BridgeError), exclusive(home) as git:
                unpack(Store(home, git, description["project"], algorithm_of(description["files"])), id, description)


def _in_inbox(home: Home) -> dict[str, Description]:
    return {folder.name: found for folder in home.inbox.glob("*") if (found := description_in(folder))}


def _exists(home: Home, copy: Copy) -> bool:
    folder = Path(copy["folder"])
    return folder.is_dir() and copy["key"] in (key_of(home, folder), key_of(home, folder, with_git=False))


def _is_old(path: Path, before_ms: float) -> bool:
    return path.lstat().st_mtime * 1000 < before_ms
