"""Checking a peer's pack and taking it into the store."""

import os
import shutil
from typing import cast

from agentbridge.errors import BridgeError
from agentbridge.projects import ancestry, trees
from agentbridge.projects.commands import TooMuch, terminated
from agentbridge.projects.holdings import unpacking_order
from agentbridge.projects.packs import PACK_NAME, BadPack, Description, Send, read_description
from agentbridge.projects.store import Store, remove
from agentbridge.projects.versions import name_of
from agentbridge.system.git import GitFailed
from agentbridge.text import one_line

# Old versions of git and other tools wrote these, so real histories have them. They do no harm.
_BLEMISHES = (
    *("badDate", "badEmail", "badName", "badTimezone", "missingEmail", "missingNameBeforeEmail"),
    *("missingSpaceBeforeDate", "missingSpaceBeforeEmail", "zeroPaddedDate", "zeroPaddedFilemode", "nulInCommit"),
)
# No small delta may grow into more than this in memory. Larger files are streamed.
_MOST_OBJECT_BYTES = 1 << 30
_MOST_COMMIT_BYTES = 64 << 20
_MOST_REFUSED = 32


class Incomplete(BridgeError):
    """The send builds on one that this PC no longer has."""


def unpack(store: Store, transfer: str, description: Description) -> Send:
    """With any earlier sends that it builds on and that were never applied."""
    name = name_of(description["version"])
    if name not in store.catalog["sends"]:
        refused = store.catalog["refused"]
        store.catalog["refused"] = [each for each in refused if each != transfer]
        order = unpacking_order(store.home, store.catalog, store.project, transfer)
        if order is None:
            raise Incomplete
        for id in order:
            try:
                _unpack_one(store, id)
            except (BadPack, GitFailed, TooMuch) as error:
                # The sender must not be told that it can build on this one.
                store.catalog["refused"] = [*store.catalog["refused"][-_MOST_REFUSED:], id]
                store.save()
                if id != transfer:
                    raise Incomplete from None
                if isinstance(error, GitFailed):
                    raise BadPack(f"git refuses its pack ({one_line(error.complaint[:300])})") from None
                raise
        store.save()
    return store.catalog["sends"][name]["send"]


def _unpack_one(store: Store, transfer: str) -> None:
    earlier = set(os.listdir(store.packs))
    try:
        with open(store.home.inbox / transfer / PACK_NAME, "rb") as file:
            description = read_description(file)
            os.lseek(file.fileno(), file.tell(), os.SEEK_SET)
            size = os.fstat(file.fileno()).st_size
            if 2 * size > shutil.disk_usage(store.packs).free:
                raise BridgeError(f"There is no room in {store.home.path} to unpack this send. Make some first.")
            shallow = store.scratch / "shallow"
            shallow.write_bytes(terminated(description["commits"], "\n"))
            git = store.alone.using(GIT_SHALLOW_FILE=shallow, GIT_ALLOC_LIMIT=str(_MOST_OBJECT_BYTES))
            strict = "--strict=" + ",".join(f"{blemish}=ignore" for blemish in _BLEMISHES)
            # The same files sent twice make the same pack, which git on Windows cannot write over.
            if not store.commits.issuperset(description["commits"]):
                git.start("index-pack", "--stdin", "--fix-thin", strict, stdin=file).result()
        commits = _check(store, description)
    except BaseException:
        for name in set(os.listdir(store.packs)) - earlier:
            remove(store.packs / name)
        raise
    store.commits.update(commits)
    send = cast(Send, {key: value for key, value in description.items() if key in Send.__annotations__})
    store.catalog["sends"][name_of(send["version"])] = {"send": send, "commits": commits, "exchanged": {}}


def _check(store: Store, description: Description) -> list[str]:
    """Git has checked each object and its links. What is left is that they are the ones described, and not too many."""
    details = ancestry.read_details(store, description["details"])
    commits = ancestry.commits_of(description, details, store.wrapper)
    head = description["version"]["head"] if ancestry.has_history(description) else None
    new = [commit for commit in commits if commit not in store.commits]
    facts = store.alone.text(
        "cat-file", "--batch-check=%(objecttype) %(objectsize)", stdin=terminated(new, "\n")
    ).split()
    if set(facts[::2]) - {"commit"} or (head and head not in details["commits"]):
        raise BadPack("its pack lacks what it describes")
    if sum(map(int, facts[1::2])) > _MOST_COMMIT_BYTES:
        raise BadPack("its commits are too large")
    snapshots = {
        description["files"],
        *(version["tree"] for version in (description["version"], *description["bases"])),
    }
    if any(trees.submodules_in(store, tree) for tree in snapshots if not store.has(tree)):
        raise BadPack("it has an entry that is no file")
    if head in new:
        trees.submodules_in(store, head)
    return commits
