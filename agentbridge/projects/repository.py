"""The user's repository, as far as a folder has one."""

from dataclasses import dataclass
from pathlib import Path

from agentbridge.projects.commands import Commands
from agentbridge.system.git import GitFailed

_PLACES = ("--path-format=absolute", "--git-dir", "--git-path", "objects", "--git-path", "index")
_FACTS = ("rev-parse", "--is-inside-work-tree", "--show-prefix", "--show-object-format", *_PLACES)


@dataclass(frozen=True)
class Repository:
    # Runs in the folder, with the user's own index and objects.
    git: Commands
    # From the top of the repository to the folder: empty, or ending in a slash.
    prefix: str
    algorithm: str
    git_folder: Path
    objects: Path
    index: Path
    # None before the first commit.
    head: str | None
    # None when detached.
    branch: str | None


def find_repository(git: Commands, folder: Path) -> Repository | None:
    """None too for a folder that the repository around it ignores."""
    git = git.using(cwd=folder)
    try:
        *facts, head, ref = git.text(*_FACTS, "HEAD", "--symbolic-full-name", "HEAD", "--").split("\n")[:-1]
    except GitFailed as error:
        if error.complaint.startswith(("not a git repository (or any", "cannot use bare repository")):
            return None
        facts, head, ref = git.text(*_FACTS).split("\n"), "", git.text("symbolic-ref", "HEAD")
    inside, prefix, algorithm, *places = facts
    if inside != "true" or (prefix and git.text("check-ignore", ".", statuses=(0, 1))):
        return None
    git_folder, objects, index = map(Path, places)
    branch = ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else None
    return Repository(git, prefix, algorithm, git_folder, objects, index, head or None, branch)
