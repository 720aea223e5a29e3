"""One project's git objects in the home.

New objects go to a scratch folder, which can also read the store and the user's repository. What must outlast the run
is then packed into the store, so nothing there depends on the user's `git gc`. There are no refs: a tree is kept as a
commit without parents, a real commit is kept without its parents, and the catalog lists them all.
"""

import contextlib
import hashlib
import json
import os
import shutil
import stat
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from agentbridge.errors import BridgeError
from agentbridge.home import Home
from agentbridge.projects.commands import Commands, Running, recent_git, terminated
from agentbridge.projects.holdings import projects_folder, read_catalog, store_folder, versions_in
from agentbridge.projects.versions import Version, name_of
from agentbridge.system.files import make_private_folder
from agentbridge.system.locks import inheritable_lock
from agentbridge.system.sharing import patiently

_LOCK_SECONDS = 600
_NOBODY = "agent-bridge <> 0 +0000"
# Bitmaps and the sparse walk both put objects in a pack that it was told to leave out.
_SETTINGS = ("pack.useBitmaps=false", "pack.useSparse=false", "pack.packSizeLimit=0", "core.commitGraph=false")


@contextlib.contextmanager
def exclusive(home: Home) -> Iterator[Commands]:
    """Take the turn to work on this home's projects."""
    git = recent_git()
    with turn(home) as options:
        yield Commands(git, options, projects_folder(home))


@contextlib.contextmanager
def turn(home: Home) -> Iterator[dict[str, object]]:
    folder = projects_folder(home)
    try:
        make_private_folder(folder)
        with inheritable_lock(folder / "lock", _LOCK_SECONDS) as options:
            remove(folder / "scratch")
            try:
                yield options
            finally:
                remove(folder / "scratch")
    except TimeoutError:
        raise BridgeError("Another send or apply on this PC has not finished in ten minutes. End it first.") from None
    except OSError as error:
        raise BridgeError(f"{error.filename or folder}: {error.strerror or error}.") from None


def remove(path: Path) -> None:
    """Git's files are read-only, and Windows does not delete those."""

    def insist(action: Callable[[str], object], name: str, _: object) -> None:
        with contextlib.suppress(OSError):
            os.chmod(name, stat.S_IRWXU)
            os.unlink(name)

    if path.is_dir():
        shutil.rmtree(path, onexc=insist)
    elif path.exists():
        insist(os.unlink, str(path), None)


class Store:
    def __init__(self, home: Home, git: Commands, project: str, algorithm: str) -> None:
        self.home = home
        self.project = project
        self.algorithm = algorithm
        self.folder = store_folder(home, project)
        self.packs = self.folder / "objects" / "pack"
        self.catalog = read_catalog(self.folder)
        self.commits = set(self.catalog["commits"])
        if not self.catalog["packs"]:
            remove(self.folder)
            git.output("init", "--quiet", "--bare", "--template=", f"--object-format={algorithm}", self.folder)
        self.scratch = projects_folder(home) / "scratch" / project
        self._objects = self.scratch / "objects"
        (self._objects / "info").mkdir(parents=True, exist_ok=True)
        self._borrowed: set[Path] = set()
        self.borrow(self.folder / "objects")
        # The first sees nothing but the store.
        self.alone = git.using(*_SETTINGS, GIT_DIR=self.folder)
        self.git = self.alone.using(GIT_OBJECT_DIRECTORY=self._objects)
        # For trees.diff, which a run asks the same thing several times.
        self.diffs: dict[tuple[str, str], Any] = {}
        self.empty = self.id_of("tree", b"")

    def borrow(self, objects: Path) -> None:
        """Read those objects too, for this run."""
        self._borrowed.add(objects)
        (self._objects / "info" / "alternates").write_bytes(terminated(map(Path.as_posix, self._borrowed), "\n"))

    def versions(self) -> list[Version]:
        return versions_in(self.catalog)

    def write(self, kind: str, content: bytes) -> str:
        """What `git hash-object -w` does, without a process for each of these few small objects."""
        id = self.id_of(kind, content)
        path = self._objects / id[:2] / id[2:]
        if id not in self.commits and not path.exists():
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(zlib.compress(_framed(kind, content), 1))
        return id

    def wrap(self, tree: str, parent: str | None = None) -> str:
        """A commit of `tree`, which is the same one on every PC."""
        return self.write("commit", _commit(tree, parent))

    def wrapper(self, tree: str) -> str:
        """The id that `wrap` gives."""
        return self.id_of("commit", _commit(tree, None))

    def has(self, tree: str | None) -> bool:
        return tree is not None and (tree == self.empty or self.wrapper(tree) in self.commits)

    def start_packing(self, commits: Iterable[str], known: Iterable[str], into: Path | IO[bytes]) -> Running:
        """Pack `commits` with their files, less those of `known`: under a `pack_prefix`, or thin to a file."""
        commits, known = list(commits), list(known)
        lines = [*(f"--shallow {commit}" for commit in {*commits, *known}), *commits]
        if isinstance(into, Path):
            # Git writes to its own folder of packs first, and cannot move from there to another disk.
            git = self.git.using(
                GIT_OBJECT_DIRECTORY=into.parents[1], GIT_ALTERNATE_OBJECT_DIRECTORIES=_listed(self._objects)
            )
            lines, options, file = [*lines, *(f"^{commit}^{{tree}}" for commit in known)], [str(into)], None
        else:
            git = self.git
            lines, options, file = [*lines, *(f"^{each}" for each in known)], ["--stdout", "--thin", "--shallow"], into
        with tempfile.TemporaryFile(dir=self.scratch) as request:
            request.write(terminated(lines, "\n"))
            request.seek(0)
            return git.start(
                "pack-objects", "-q", "--revs", "--delta-base-offset", *options, stdin=request, stdout=file
            )

    def keep(self, commits: Iterable[str], near: Iterable[str] = ()) -> Path | None:
        """Make commits last, and give the pack that it took. Those `near` are likely to have most of their files."""
        new = [commit for commit in dict.fromkeys(commits) if commit not in self.commits]
        if not new:
            return None
        prefix = pack_prefix(self.packs)
        digest = self.start_packing(new, self.commits.intersection(near), prefix).result().decode().strip()
        self.commits.update(new)
        return Path(f"{prefix}-{digest}.pack")

    def keep_trees(self, *trees: str, near: Iterable[str | None] = ()) -> None:
        self.keep([self.wrap(tree) for tree in trees if not self.has(tree)], map(self.wrapper, filter(None, near)))

    def add_base(self, version: Version) -> None:
        self.catalog["bases"][name_of(version)] = version

    def absorb(self, project: str) -> None:
        """Take over the versions of another store, whose project has turned out to be this one."""
        folder = store_folder(self.home, project)
        other = read_catalog(folder)
        self.borrow(folder / "objects")
        self.keep(commit for commit in other["commits"] if len(commit) == len(self.empty))
        for version in versions_in(other):
            if self.has(version["tree"]):
                self.add_base(version)

    def size(self) -> int:
        return sum(entry.stat().st_size for entry in os.scandir(self.packs))

    def save(self, packs: list[str] | None = None) -> None:
        """Git has synced the packs. Were this file lost, the store would count as empty, which is safe."""
        self.catalog["commits"] = sorted(self.commits)
        self.catalog["packs"] = [name for name in packs or os.listdir(self.packs) if name.endswith((".pack", ".idx"))]
        self.catalog["tidy_bytes"] = self.catalog["tidy_bytes"] or self.size()
        (self.scratch / "catalog").write_bytes(json.dumps(self.catalog).encode())
        patiently(os.replace, self.scratch / "catalog", self.folder / "catalog.json")

    def id_of(self, kind: str, content: bytes) -> str:
        return hashlib.new(self.algorithm, _framed(kind, content)).hexdigest()


def pack_prefix(packs: Path) -> Path:
    """The same objects packed again would get the same name, which git on Windows cannot write over."""
    return packs / f"pack-{os.urandom(4).hex()}"


def algorithm_of(object_id: str | None) -> str:
    return "sha256" if len(object_id or "") == 64 else "sha1"


def _framed(kind: str, content: bytes) -> bytes:
    return b"%s %d\0%s" % (kind.encode(), len(content), content)


def _commit(tree: str, parent: str | None) -> bytes:
    parents = f"parent {parent}\n" if parent else ""
    return f"tree {tree}\n{parents}author {_NOBODY}\ncommitter {_NOBODY}\n\n".encode()


def _listed(folder: Path) -> str:
    """As an item of a list of paths, where a colon would end it."""
    return '"{}"'.format(folder.as_posix().replace("\\", "\\\\").replace('"', '\\"'))
