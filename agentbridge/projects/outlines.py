"""What is left of a folder's last exchanged versions when its store is cleaned away: the names and ids of their files.

That is enough to tell which side has changed a file since, for the other side still has the content.
"""

import contextlib
import json
import zlib
from pathlib import Path

from agentbridge.projects import trees, versions
from agentbridge.projects.commands import terminated
from agentbridge.projects.copies import Copy, copies_folder
from agentbridge.projects.store import Store
from agentbridge.projects.trees import Entry
from agentbridge.system.files import replace_file

SUFFIX = ".outline"


def leave_outline(store: Store, copy: Copy) -> None:
    outline = [
        (version, {path: change.new for path, change in trees.diff(store, store.empty, version["tree"]).items()})
        for version in versions.frontier(copy["clock"], store.versions())
    ]
    if outline:
        replace_file(_path(store, copy), zlib.compress(json.dumps(outline).encode()))


def restore_outline(store: Store, copy: Copy) -> None:
    """Call this when the store can read both sides. A file that both have changed is left without a base."""
    path = _path(store, copy)
    if not path.exists():
        return
    known = set(map(versions.name_of, store.versions()))
    with contextlib.suppress(zlib.error):
        for version, files in json.loads(zlib.decompress(path.read_bytes())):
            if versions.name_of(version) not in known:
                asked = terminated((id for _, id in files.values()), "\n")
                found = set(store.git.text("cat-file", "--batch-check=%(objectname)", stdin=asked).split("\n"))
                entries = {name: Entry(mode, id) for name, (mode, id) in files.items() if id in found}
                version["tree"] = trees.edited(store, store.empty, entries)
                store.keep_trees(version["tree"], near=[each["tree"] for each in store.versions()])
                store.add_base(version)
    store.save()
    path.unlink()


def _path(store: Store, copy: Copy) -> Path:
    return copies_folder(store.home) / f"{copy['key']}{SUFFIX}"
