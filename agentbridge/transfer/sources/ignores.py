"""Asking git which files it does not ignore. All of this blocks."""

import contextlib
import functools
import os
import tempfile
from pathlib import Path

from agentbridge.errors import BridgeError
from agentbridge.system.git import WHOLE_INDEX, Git, GitFailed, require_all_rules
from agentbridge.transfer.faults import Fault, is_passing

# Names, each with what git lists inside it. Of a repository within another, git lists only the name.
Tree = dict[str, "Tree"]

_LIST = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", WHOLE_INDEX)
_NO_REPOSITORY = "not a git repository (or any"
# Windows takes a command line of 32,767 characters.
_NAMES_AT_ONCE = 100
_SECONDS = 300


class GitListing(contextlib.ExitStack[None]):
    def __init__(self, settings: list[str], *, skip_unreadable: bool) -> None:
        super().__init__()
        self._settings = settings
        self._skip_unreadable = skip_unreadable

    def everything_in(self, folder: str) -> Tree:
        return _as_tree(self._ask(folder, [os.curdir]))

    def among(self, folder: str, names: list[str]) -> Tree:
        batches = (names[start : start + _NAMES_AT_ONCE] for start in range(0, len(names), _NAMES_AT_ONCE))
        return _as_tree(b"".join(self._ask(folder, batch) for batch in batches))

    def _ask(self, folder: str, names: list[str]) -> bytes:
        try:
            try:
                return self._list(folder, names, {})
            except GitFailed as failure:
                if _NO_REPOSITORY not in failure.complaint:
                    raise
            return self._list(folder, names, {"GIT_DIR": self._empty_repository, "GIT_WORK_TREE": _top_of(folder)})
        except BridgeError as error:
            if error.__cause__ and is_passing(error.__cause__):
                raise error.__cause__ from None
            raise Fault("git could not list the files", f"--gitignore cannot be used in {folder}. {error}") from None

    def _list(self, folder: str, names: list[str], repository: dict[str, str]) -> bytes:
        literal = [f":(literal){name}" for name in names]
        done = self._git.run(*_LIST, *literal, cwd=folder, environment=repository, seconds=_SECONDS)
        require_all_rules(done.stderr)
        for warning in done.stderr.decode(errors="replace").splitlines():
            if warning.startswith("warning: could not open directory") and not self._skip_unreadable:
                raise BridgeError(f"git {warning.removeprefix('warning: ')}. Leave it out with --skip-unsafe.")
        return done.stdout

    @functools.cached_property
    def _git(self) -> Git:
        return Git.with_settings(self._settings)

    @functools.cached_property
    def _empty_repository(self) -> str:
        folder = self.enter_context(tempfile.TemporaryDirectory(prefix="agentbridge-"))
        self._git.run("init", "--template=", cwd=folder)
        return os.path.join(folder, ".git")


def _top_of(folder: str) -> str:
    """Where a repository would be. A .gitignore in the home folder is for dotfiles, and often ignores all else."""
    top, home = Path(folder), Path(os.path.realpath(os.path.expanduser("~")))
    for above in top.parents:
        if not home.is_relative_to(above) and os.path.lexists(above / ".gitignore"):
            top = above
    return str(top)


def _as_tree(listed: bytes) -> Tree:
    folders: dict[str, Tree] = {"": {}}
    for path in os.fsdecode(listed).split("\0")[:-1]:
        folder, _, name = path.removesuffix("/").rpartition("/")
        if folder not in folders:
            folders[folder] = functools.reduce(
                lambda tree, step: tree.setdefault(step, {}), folder.split("/"), folders[""]
            )
        folders[folder].setdefault(name, {})
    # Asked inside a submodule that is not checked out, git lists the submodule.
    folders[""].pop(os.curdir, None)
    return folders[""]
