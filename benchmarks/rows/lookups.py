"""Looking things up, by command and by tool, at the usual size and at ten times that."""

import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.inputs import files_in
from benchmarks.past import fill_with_read_mail
from benchmarks.processes import Failed
from benchmarks.race import settle
from benchmarks.tools import OURS
from benchmarks.tools.mcp import McpServer
from benchmarks.tools.ours import Broker, Ours

_USUAL_MESSAGES = 10_000
_USUAL_FILES = 1000
_CALLS_PER_ROUND = 3
_PAGE_MESSAGES = 20
_RARE_WORD = "zeppelin"

_Ways = dict[str, Callable[[], float]]


def history(bench: Bench) -> None:
    """The latest page and a search, among 10,000 and 100,000 messages."""
    _at_two_sizes(bench, _ways_to_history, _USUAL_MESSAGES, "messages")


def list_files(bench: Bench) -> None:
    """Listing a folder and a glob on the other PC, with 1,000 and 10,000 files."""
    _at_two_sizes(bench, _ways_to_list, _USUAL_FILES, "files")


def _at_two_sizes(bench: Bench, prepare: Callable[[Bench, int], _Ways], usual: int, unit: str) -> None:
    sizes = {f"{bench.inputs.scaled(count):,} {unit}": prepare(bench, count) for count in (usual, 10 * usual)}
    settle()
    for way in next(iter(sizes.values())):
        turns = [
            {size: ways[way]() for size, ways in sizes.items()} for _ in range(1 + _CALLS_PER_ROUND * bench.rounds)
        ]
        small, large = (bench.timing(f"{way}, {size}", OURS, [turn[size] for turn in turns[1:]]) for size in sizes)
        bench.figure(f"cost of ten times the {unit}, {way}", large / small, "x")


def _ways_to_history(bench: Bench, count: int) -> _Ways:
    broker, folder, bodies = Broker(bench, "archive"), bench.folder(), _bodies(bench, bench.inputs.scaled(count))
    reader = broker.client()
    reader.join("reader", cwd=folder)
    fill_with_read_mail(bench, broker, reader, "reader", bodies)
    server = McpServer(bench, broker, "reader", folder)
    latest, found = bodies[-_PAGE_MESSAGES:], [body for body in bodies if _RARE_WORD in body][-_PAGE_MESSAGES:]

    def by_command(expected: list[str], *options: str) -> float:
        seconds, page = broker.run("history", *options)
        if [message["body"] for message in page["messages"]] != expected:
            raise Failed(f"`history {' '.join(options)}` showed the wrong messages")
        return seconds

    def by_tool(expected: list[str], **arguments: str) -> float:
        seconds, shown = server.run("history", **arguments)
        # A page holds only as many as a client shows.
        if not all(body in shown for body in expected[-_PAGE_MESSAGES // 2 :]):
            raise Failed(f"the history tool, given {arguments}, left out messages: {shown[:300]}")
        return seconds

    return {
        "history command": partial(by_command, latest),
        "history tool": partial(by_tool, latest),
        "search command": partial(by_command, found, "--search", _RARE_WORD),
        "search tool": partial(by_tool, found, search=_RARE_WORD),
    }


def _bodies(bench: Bench, count: int) -> list[str]:
    """Of twenty words each. One in a hundred has the rare word."""
    chance = bench.inputs.chance("bodies")
    words = [chance.randbytes(len(_RARE_WORD) // 2).hex() for _ in range(5000)]
    return [" ".join([words[0] if n % 100 else _RARE_WORD, *chance.choices(words, k=19)]) for n in range(count)]


def _ways_to_list(bench: Bench, count: int) -> _Ways:
    tree, flat = bench.inputs.small_files(count).path, bench.folder()
    for path in files_in(tree):
        os.link(path, flat / path.name)
    names = set(os.listdir(flat))
    asker = Ours(bench, fetchRoots=[str(tree), str(flat)]).sender
    server = McpServer(bench, asker, "reader")

    def by_command(path: str) -> float:
        seconds, listing = asker.run("list-files", "receiver/console", path)
        if sorted(Path(entry["path"]).name for entry in listing["entries"]) != sorted(names):
            raise Failed(f"`list-files {path}` did not show each of {len(names):,} files once")
        return seconds

    def by_tool(path: str) -> float:
        seconds, shown = server.run("list_files", path=path, **{"from": "receiver/console"})
        page = json.loads(shown)
        listed = {Path(entry["path"]).name for entry in page["entries"]}
        if not (listed and listed <= names and ("next" in page) == (listed != names)):
            raise Failed(f"the list_files tool showed a wrong page of {path}: {shown[:300]}")
        return seconds

    paths = {"folder": str(flat), "glob": f"{tree}/**/????????-*"}
    ways = {"command": by_command, "tool's first page": by_tool}
    return {f"{kind}, {way}": partial(ask, path) for kind, path in paths.items() for way, ask in ways.items()}
