"""The commits that go with a send, and the other lists that are too long to repeat in each description."""

import json
from collections.abc import Callable, Collection
from typing import TypedDict

from agentbridge.projects.commands import terminated
from agentbridge.projects.packs import MOST_COMMITS, BadPack, Send, fields, is_object, items, text
from agentbridge.projects.repository import Repository
from agentbridge.projects.store import Store

_RECENT_COMMITS = 50
_MOST_UNSHARED_COMMITS = 1000
_MOST_ANCESTORS = 20_000
_ABBREVIATION = 16
_MOST_BYTES = 64 << 20

_is_paths = items(text(r"[^\x00\ud800-\udc7f]{1,4096}"), 500_000)
_is_details = fields(
    commits=items(is_object, MOST_COMMITS),
    ancestors=text(f"[0-9a-f ]{{0,{_MOST_ANCESTORS * (_ABBREVIATION + 1)}}}"),
    added=_is_paths,
    withheld=_is_paths,
)


class Details(TypedDict):
    # Those that travel, newest first.
    commits: list[str]
    # Short ids of many more, between spaces, by which a clone that is far behind finds what it has in common.
    ancestors: str
    # Tracked files that no commit has yet.
    added: list[str]
    # Files and folders that the snapshot says nothing about. Their absence is no deletion.
    withheld: list[str]


def recent_history(repository: Repository, shared: Collection[str | None]) -> tuple[list[str], str]:
    """`commits` and `ancestors`. The commits reach back to those of `shared`, so as to join on to them."""
    lines = [line.split() for line in _ancestors_of(repository, "--parents")]
    ancestors = " ".join(line[0][:_ABBREVIATION] for line in lines)
    # A subfolder's commits have the rest of the repository in them.
    if repository.prefix or not lines:
        return [], ancestors
    joints = [index for index, line in enumerate(lines[:_MOST_UNSHARED_COMMITS]) if line[0] in shared]
    partial = any((repository.objects / "pack").glob("*.promisor"))
    recent = lines[: max([_RECENT_COMMITS, *joints])]
    while recent:
        # With their parents, since git hides every parent of a commit that lacks one.
        commits = list(dict.fromkeys([*(line[0] for line in recent), *(each for line in recent for each in line)]))
        if not partial or _has_files_of(repository, commits):
            return commits[: MOST_COMMITS // 2], ancestors
        recent = recent[: len(recent) // 2]
    return lines[0][:1], ancestors


def _has_files_of(repository: Repository, commits: list[str]) -> bool:
    """A partial clone has only those that it has had a use for."""
    listing = ("rev-list", "--quiet", "--objects", "--no-walk", "--missing=print", "--stdin")
    return not repository.git.output(*listing, stdin=terminated(commits, "\n"))


def is_ancestor(commit: str | None, details: Details) -> bool:
    return commit is not None and commit[:_ABBREVIATION] in details["ancestors"]


def common_commit(repository: Repository, details: Details) -> str | None:
    """The newest one that both the sender and this repository have in their history."""
    if is_ancestor(repository.head, details):
        return repository.head
    theirs = set(details["ancestors"].split())
    return next((commit for commit in _ancestors_of(repository) if commit[:_ABBREVIATION] in theirs), None)


def write_details(store: Store, details: Details) -> str:
    """As a file in a commit, since that is what git makes deltas of."""
    blob = store.write("blob", json.dumps(details, separators=(",", ":")).encode())
    return store.wrap(store.write("tree", b"100644 details.json\0" + bytes.fromhex(blob)))


def read_details(store: Store, commit: str) -> Details:
    try:
        details: Details = json.loads(
            store.git.start("cat-file", "blob", f"{commit}:details.json").beginning(_MOST_BYTES)
        )
        if _is_details(details):
            return details
    except ValueError, RecursionError:
        pass
    raise BadPack("its list of commits is damaged")


def commits_of(send: Send, details: Details, wrap: Callable[[str], str]) -> list[str]:
    trees = [send["files"], send["version"]["tree"], *(base["tree"] for base in send["bases"])]
    return list(dict.fromkeys([*map(wrap, trees), send["details"], *details["commits"]]))


def has_history(send: Send) -> bool:
    return not send["prefix"] and bool(send["branch"] or send["version"]["head"])


def _ancestors_of(repository: Repository, *options: str) -> list[str]:
    if not repository.head:
        return []
    return repository.git.text("rev-list", f"--max-count={_MOST_ANCESTORS}", *options, repository.head, "--").split(
        "\n"
    )
