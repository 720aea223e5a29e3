"""Giving a repository the sender's commits, and moving a checkout that an apply created along with the sender's."""

import contextlib

from agentbridge.projects import trees
from agentbridge.projects.ancestry import Details, is_ancestor
from agentbridge.projects.commands import terminated
from agentbridge.projects.copies import Copy, Position
from agentbridge.projects.listing import Disk
from agentbridge.projects.repository import Repository
from agentbridge.projects.store import Store, pack_prefix
from agentbridge.projects.worktree import Worktree
from agentbridge.system.files import replace_file


def bring_commits(store: Store, repository: Repository, commits: list[str], *, may_cut: bool) -> bool:
    """No ref changes. False if they do not join on to what is there, and the repository may not be made shallow."""
    lines = store.git.text("rev-list", "--no-walk", "--parents", "--stdin", stdin=terminated(commits, "\n")).split("\n")
    parents = {commit: rest for commit, *rest in map(str.split, lines)}
    asked = terminated({*parents, *(parent for each in parents.values() for parent in each)}, "\n")
    answers = repository.git.text("cat-file", "--batch-check", stdin=asked, statuses=(0, 128)).split("\n")
    present = {answer.split()[0] for answer in answers if " commit " in answer}
    new = parents.keys() - present
    cut = {commit for commit in parents if not present.union(parents).issuperset(parents[commit])}
    if cut & new and not may_cut:
        return False
    shallow = repository.objects.parent / "shallow"
    old = set(shallow.read_text().split()) if may_cut and shallow.exists() else set()
    # At no moment may git look for a parent that is not there.
    if cut & new:
        replace_file(shallow, terminated(old | cut, "\n"), 0o644)
    if new:
        joints = present.intersection(parent for commit in new for parent in parents[commit])
        store.start_packing(new, joints, pack_prefix(repository.objects / "pack")).result()
    if joined := old & parents.keys() - cut:
        if remaining := (old | cut) - joined:
            replace_file(shallow, terminated(remaining, "\n"), 0o644)
        else:
            shallow.unlink()
    return True


def may_follow(repository: Repository, copy: Copy, branch: str | None, details: Details) -> bool:
    """Only while it is where we left it, has no conflicts to resolve, and would leave no commit of its own behind."""
    position = copy["position"]
    if position is None or repository.branch != position["branch"]:
        return False
    if repository.head != position["head"] and not is_ancestor(repository.head, details):
        return False
    if repository.git.output("ls-files", "--unmerged"):
        return False
    if branch is None or branch == repository.branch:
        return True
    tip = repository.git.text("rev-parse", "--quiet", "--verify", f"refs/heads/{branch}", statuses=(0, 1))
    return not tip or tip == copy["tips"].get(branch) or is_ancestor(tip, details)


def move(worktree: Worktree, repository: Repository, to: Position) -> None:
    """Set the branch and the index. The files are in place already, and what the user has staged stays staged."""
    store, copy, git = worktree.store, worktree.copy, repository.git
    branch, head = to["branch"], to["head"]
    if to == copy["position"] and head == repository.head:
        return
    ref = f"refs/heads/{branch}"
    if branch and head and branch != repository.branch:
        git.output("update-ref", "-m", "agent-bridge apply", ref, head)
    old, new = repository.head or store.empty, head or store.empty
    staged: trees.Changes = {}
    if repository.index.exists():
        staged = trees.changes_in(git.start("diff-index", "--cached", "-z", old).fields())
    else:
        # It spares git reading every file again.
        worktree.lend_index(repository.index)
    git.output("read-tree", "--reset", new)
    disk = Disk(worktree.folder)
    ours = set(copy["position"]["added"] if copy["position"] else ())
    trees.set_entries(git, {path: change.new for path, change in staged.items() if path not in ours}, len(new))
    if added := disk.files_among(to["added"]):
        git.output("update-index", "--add", "--replace", "-z", "--stdin", stdin=terminated(added))
    if not branch:
        git.output("update-ref", "-m", "agent-bridge apply", "--no-deref", "HEAD", new)
    elif branch != repository.branch:
        git.output("symbolic-ref", "HEAD", ref)
    elif head:
        git.output("update-ref", "-m", "agent-bridge apply", ref, head, repository.head or "")
    elif repository.head:
        git.output("update-ref", "-d", ref, repository.head)
    _make_submodule_folders(worktree, new)
    copy["position"] = to
    if branch:
        copy["tips"][branch] = head


def _make_submodule_folders(worktree: Worktree, commit: str) -> None:
    """Without one, git shows the submodule as deleted."""
    for path in trees.submodules_in(worktree.store, commit):
        for folder in [*reversed([*trees.way_to(path)]), path]:
            if Disk(worktree.folder).is_folder(folder.rpartition("/")[0]):
                with contextlib.suppress(OSError):
                    (worktree.folder / folder).mkdir()
