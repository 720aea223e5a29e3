"""Waiting for a transfer to end, and showing how it goes and how it went."""

__lazy_modules__ = ["agentbridge.results"]

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

import click

from agentbridge.cli import formats
from agentbridge.cli.common import Failure, Invocation
from agentbridge.client import FINAL_STATUSES, Client, Document
from agentbridge.errors import BridgeError, NotConnected, NotRunning
from agentbridge.results import Copied, Started
from agentbridge.text import one_line

# A transfer that ends this soon draws nothing, and so never pays for importing rich.
_QUIET_SECONDS = 0.5
_REFRESH_SECONDS = 0.25
_RESTART_SECONDS = 60
_LINES_SHOWN = 10

no_wait_option = click.option(
    "--no-wait", is_flag=True, help="Return at once, even if the other PC is away. The outcome arrives in the inbox."
)
message_option = click.option("-m", "--message", metavar="TEXT", help="A note, which is delivered with the files.")


@contextlib.contextmanager
def refusing_when_away() -> Iterator[None]:
    """Around starting a transfer that is to be waited for."""
    try:
        yield
    except NotConnected as error:
        raise BridgeError(f"{error} To have the files sent when it is back, add --no-wait.") from None


def see_through(cli: Invocation, client: Client, begun: Started | Copied, no_wait: bool) -> Document:
    """The transfer once it has completed, or with `no_wait` as it began. Any other ending raises Failure."""
    started: Document = dict(begun)
    # A copy within this PC is done already, and has no status.
    if no_wait or "status" not in started:
        return started
    final = follow(cli, client, started)
    if final["status"] != "completed":
        ending = "was cancelled" if final["status"] == "cancelled" else "failed"
        cause = f": {one_line(final['error'])}" if final.get("error") else "."
        raise Failure("\n".join([f"The transfer {ending}{cause}", *contents(final)]), final)
    return final


def outcome(result: Document) -> list[str]:
    """What `see_through` gave, for a person."""
    if result.get("status", "completed") != "completed":
        waiting = f", waiting for {result['waitingFor']}" if result.get("waitingFor") else ""
        heading = f"Transfer {result['id']} is {result['status']}{waiting}. `agent-bridge transfers` follows it."
    else:
        amount = formats.files(result["files"], result["bytes"])
        if "status" not in result:
            heading = f"Copied {amount} to {result['inbox']}"
        elif result["direction"] == "send":
            heading = f"Sent {amount} to {result['peer']}."
        else:
            heading = f"Fetched {amount} from {result['peer']} into {result['inbox']}"
    return [*map(one_line, filter(None, [heading, result.get("note")])), *contents(result)]


def contents(progress: Document, most: int | None = None) -> list[str]:
    """What a transfer holds and what it does not, with at `most` so many lines of each."""
    if project := progress.get("project"):
        held = [one_line(f"Project {project['name']}: {project['summary']}")]
    else:
        title = "Source" if "paths" in progress else "Holds" if "inbox" in progress else "Asked for"
        names = progress.get("paths") or progress.get("names", [])
        held = _section(title, names, most or _LINES_SHOWN, progress.get("nameCount", 0))
    note = _section("Note", progress.get("message", "").splitlines(), most or _LINES_SHOWN)
    return [*held, *note, *_section("Left out", progress.get("skipped", []), most)]


def _section(title: str, lines: list[str], most: int | None, count: int = 0) -> list[str]:
    """`count` is how many there were before the broker cut the list."""
    shown = list(map(one_line, lines[:most]))
    if more := max(count, len(lines)) - len(shown):
        shown.append(f"... and {more:,} more")
    return [f"{title}:", *(f"  {line}" for line in shown)] if len(shown) > 1 else [f"{title}: {one}" for one in shown]


def follow(cli: Invocation, client: Client, started: Document) -> Document:
    """Return the transfer's final progress. It is the broker's, so it goes on whatever becomes of this process."""
    latest = started
    try:
        with contextlib.ExitStack() as cleanup:
            show = None
            for latest in _updates(cli, client, started):
                if latest["status"] in FINAL_STATUSES:
                    break
                show = show or cleanup.enter_context(_bar() if sys.stderr.isatty() else _notices(cli))
                show(latest)
    except KeyboardInterrupt:
        advice = f"To end it, run `agent-bridge cancel {started['id']}`."
        raise Failure(f"The transfer goes on in the background. {advice}", latest) from None
    return latest


def _updates(cli: Invocation, client: Client, latest: Document) -> Iterator[Document]:
    wait, answered = _QUIET_SECONDS, time.monotonic()
    with contextlib.ExitStack() as reconnections:
        while True:
            try:
                latest = dict(client.transfer(latest["id"], wait=wait))
                wait, answered = _REFRESH_SECONDS, time.monotonic()
            except NotRunning:
                if time.monotonic() - answered > _RESTART_SECONDS:
                    text = "The broker has stopped. The transfer carries on after `agent-bridge start`."
                    raise Failure(text, latest) from None
                latest = {**latest, "status": "paused", "waitingFor": "the broker to start again"}
                time.sleep(_REFRESH_SECONDS)
                with contextlib.suppress(NotRunning):
                    client = reconnections.enter_context(cli.connect())
            yield latest


def _hindrance(progress: Document) -> str:
    if progress["status"] not in ("paused", "queued") or not progress.get("waitingFor"):
        return ""
    return one_line(f"{progress['status'].capitalize()}: waiting for {progress['waitingFor']}.")


@contextlib.contextmanager
def _notices(cli: Invocation) -> Iterator[Callable[[Document], None]]:
    """For a log or an agent's shell: a line each time that the transfer is held up."""
    said = ""

    def show(progress: Document) -> None:
        nonlocal said
        previous, said = said, _hindrance(progress)
        if said and said != previous:
            cli.warn(said)

    yield show


@contextlib.contextmanager
def _bar() -> Iterator[Callable[[Document], None]]:
    from rich import progress as rich
    from rich.console import Console, Group
    from rich.constrain import Constrain
    from rich.live import Live
    from rich.text import Text

    console = Console(stderr=True)
    meter = rich.Progress(
        rich.BarColumn(bar_width=None),
        rich.TaskProgressColumn(),
        rich.DownloadColumn(binary_units=True),
        # rich's own rate column counts in thousands, unlike the sizes beside it.
        rich.TextColumn("{task.fields[rate]:>12}"),
        rich.TimeRemainingColumn(compact=True),
        rich.TextColumn("left"),
        console=console,
        speed_estimate_period=5,
        expand=True,
    )
    task = None

    def show(progress: Document) -> None:
        nonlocal task
        done, total = progress.get("bytes", 0), progress.get("totalBytes") or None
        # Starting from what is done already keeps that out of the rate.
        task = meter.add_task("", total=total, completed=done, rate="") if task is None else task
        meter.update(task, total=total, completed=done)
        meter.update(task, rate=f"{formats.size(meter.tasks[0].speed or 0)}/s")
        files = (
            f": {progress['files']:,} of {progress['totalFiles']:,} files done" if progress.get("totalFiles") else ""
        )
        caption = _hindrance(progress) or f"{progress['status'].capitalize()}{files}"
        # An echoed ^C must fit on the line, or the display is erased one line too low.
        live.update(Group(Text(caption), Constrain(meter, console.width - 3)), refresh=True)

    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield show
