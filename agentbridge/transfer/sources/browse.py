"""One page of what another PC may fetch from this one. All of this blocks."""

import contextlib
import itertools
import os
import stat
from collections.abc import Generator
from pathlib import PurePath
from typing import NamedTuple

from agentbridge import limits
from agentbridge.home import Home
from agentbridge.system.folders import Place, is_link, listing
from agentbridge.transfer.faults import Fault, is_passing
from agentbridge.transfer.sources.globs import Glob, has_wildcard
from agentbridge.transfer.sources.guard import SECRET, Guard, unreadable
from agentbridge.transfer.sources.selection import Selection, root_of
from agentbridge.wire.listing import EntryKind, ListEntry, ListPage
from agentbridge.wire.manifest import BULK_BOUNDS, name_fault
from agentbridge.wire.schema import clip

# A search that finds little still answers soon, and goes on in the next page.
_VISITED_FOR_A_PAGE = 50_000
# JSON may take six bytes for a character.
_PAGE_CHARACTERS = limits.RECORD_BYTES // 8


class _Visit(NamedTuple):
    path: str
    facts: os.stat_result
    # Where a later page would go on from.
    cursor: str
    matches: bool = True


_Visits = Generator[_Visit]


def page(selection: Selection, home: Home, after: str | None, limit: int) -> ListPage:
    """`selection` is a fetch's, of one path. With none, the page has the roots."""
    entries: list[ListEntry] = []
    characters = 0
    with Guard(selection, home) as guard:
        visits = _search(guard, selection, after) if selection.paths else _roots(guard, selection.fetch_roots, after)
        with contextlib.closing(visits):
            for visited, visit in enumerate(visits):
                full = len(entries) == limit or characters > _PAGE_CHARACTERS
                if (full and visit.matches) or visited == _VISITED_FOR_A_PAGE:
                    return ListPage(entries, after)
                after = visit.cursor
                if visit.matches:
                    entries.append(_entry(visit.path, visit.facts))
                    characters += len(visit.path)
    return ListPage(entries)


def _roots(guard: Guard, roots: list[str], after: str | None) -> _Visits:
    """Those that a fetch could reach, each under its real name."""
    for root in sorted(set(roots)):
        with contextlib.suppress(Fault):
            real, facts = guard.reach(root)
            if root > (after or "") and (real == root or real not in roots) and not guard.is_secret(facts):
                yield _Visit(root, facts, root)


def _search(guard: Guard, selection: Selection, after: str | None) -> _Visits:
    (given,) = selection.paths
    pattern: list[str] = []
    try:
        real, facts = guard.reach(given)
    except Fault:
        # Only now, since a folder may really be called `[id]`.
        given, pattern = _split(given, selection.fetch_roots)
        if not pattern:
            raise
        real, facts = guard.reach(given)
        if not _is_folder(facts):
            raise
    if guard.is_secret(facts):
        raise Fault(f"{os.path.basename(given)} {SECRET}", f"{given} {SECRET}.")
    if _is_folder(facts):
        place = guard.locate(os.path.dirname(real), os.path.basename(real) or os.curdir)
        try:
            yield from _walk(guard, place, given, "", Glob.of(pattern or ["*"]), after.split("/") if after else [])
        except OSError as error:
            raise unreadable(given, error) from None
    else:
        yield _Visit(given, facts, "")


def _is_folder(facts: os.stat_result) -> bool:
    return stat.S_ISDIR(facts.st_mode) and not is_link(facts)


def _split(path: str, roots: list[str]) -> tuple[str, list[str]]:
    """The folder before the first wildcard that is below a root, and the rest."""
    root = root_of(path, roots) or path
    names = PurePath(path).parts[len(PurePath(root).parts) :]
    plain = list(itertools.takewhile(lambda name: not has_wildcard(name), names))
    return os.path.join(root, *plain), list(names[len(plain) :])


def _walk(guard: Guard, place: Place, folder: str, way: str, pattern: Glob, after: list[str]) -> _Visits:
    """In order of names, a folder before what it holds, and from beyond the entry that the names `after` lead to."""
    base = os.path.join(folder, "")
    with listing(place) as (descriptor, prefix, names):
        # A name that is not valid Unicode cannot cross the link as it is. It gets a `?`, and so is not portable.
        for shown, name in sorted((name if name.isascii() else clip(name, limits.PATH_UNITS), name) for name in names):
            if after and shown < after[0]:
                continue
            path, seen = base + shown, bool(after) and shown == after[0]
            try:
                facts = os.stat(prefix + name, dir_fd=descriptor, follow_symlinks=False)
                if guard.is_secret(facts) or guard.is_private(facts):
                    continue
                if not seen:
                    yield _Visit(path, facts, way + shown, pattern.matches(name))
                may_enter = _is_folder(facts) and _is_portable(path) and way.count("/") < BULK_BOUNDS.components
                if may_enter and (deeper := pattern.inside(name)).positions:
                    rest = after[1:] if seen else []
                    yield from _walk(guard, (descriptor, prefix + name), path, f"{way}{shown}/", deeper, rest)
            except OSError as error:
                # What has gone or cannot be read is passed over.
                if is_passing(error):
                    raise


def _entry(path: str, facts: os.stat_result) -> ListEntry:
    kind = _kind(path, facts)
    milliseconds = min(max(facts.st_mtime_ns // 1_000_000, 0), limits.SAFE_INTEGER)
    return ListEntry(path, kind, facts.st_size if kind == "file" else 0, milliseconds)


def _kind(path: str, facts: os.stat_result) -> EntryKind:
    if is_link(facts):
        return "link"
    if not _is_portable(path):
        return "other"
    return "directory" if stat.S_ISDIR(facts.st_mode) else "file" if stat.S_ISREG(facts.st_mode) else "other"


def _is_portable(path: str) -> bool:
    name = path.rpartition(os.sep)[2]
    return len(path) <= limits.PATH_UNITS and not (name and name_fault(name))
