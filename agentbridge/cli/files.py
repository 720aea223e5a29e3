"""Sending and fetching files, and the history of both."""

__lazy_modules__ = ["agentbridge.results"]

import os
import re
from collections.abc import Iterable

import click

from agentbridge.cli import formats
from agentbridge.cli.common import Failure, Invocation, standard
from agentbridge.cli.completion import cancellable_ids, peer_names
from agentbridge.cli.progress import contents, message_option, no_wait_option, outcome, refusing_when_away, see_through
from agentbridge.client import Document
from agentbridge.errors import BridgeError
from agentbridge.results import Entry
from agentbridge.text import one_line

_LINES_IN_HISTORY = 3

_exclude = click.option(
    "--exclude", multiple=True, metavar="PATTERN", help="Leave out what this .gitignore pattern matches."
)
_skip_unsafe = click.option(
    "--skip-unsafe", is_flag=True, help="Leave out links, devices and names that are not portable."
)


@click.command("send-files")
@click.argument("to", shell_complete=peer_names)
@click.argument("paths", nargs=-1, required=True, type=click.Path(readable=False), metavar="PATH...")
@message_option
@_exclude
@click.option("--gitignore", is_flag=True, help="Send only what git does not ignore, and not .git.")
@_skip_unsafe
@no_wait_option
@standard
def send_files(
    cli: Invocation,
    to: str,
    paths: tuple[str, ...],
    message: str | None,
    exclude: tuple[str, ...],
    gitignore: bool,
    skip_unsafe: bool,
    no_wait: bool,
) -> None:
    """Send files and folders to a peer.

    They land in a new folder of the inbox on the peer's PC, and the peer is told where. Exits 1 unless they all
    arrive.
    """
    expanded = [match for path in paths for match in _expanded(path)]
    with cli.connect() as client:
        try:
            with refusing_when_away():
                started = client.send_files(
                    to,
                    expanded,
                    exclude=exclude,
                    gitignore=gitignore,
                    skip_unsafe=skip_unsafe,
                    message=message,
                    queue=no_wait,
                )
        except BridgeError as error:
            # scp and cp take the destination last.
            if os.path.lexists(to) and not os.path.lexists(paths[-1]):
                raise BridgeError(f"{error} The peer comes first: agent-bridge send-files TO PATH...") from None
            raise
        result = see_through(cli, client, started, no_wait)
    cli.report(result, *outcome(result))


@click.command("fetch-files")
@click.argument("source", metavar="FROM", shell_complete=peer_names)
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@_exclude
@_skip_unsafe
@no_wait_option
@standard
def fetch_files(
    cli: Invocation, source: str, paths: tuple[str, ...], exclude: tuple[str, ...], skip_unsafe: bool, no_wait: bool
) -> None:
    """Fetch files and folders from a paired PC into the inbox here.

    Each PATH is absolute, or starts at the folder of the peer FROM. The other PC must have allowed it, with
    `agent-bridge configure --fetch-root`.
    """
    with cli.connect() as client:
        with refusing_when_away():
            started = client.fetch_files(source, paths, exclude=exclude, skip_unsafe=skip_unsafe, queue=no_wait)
        try:
            result = see_through(cli, client, started, no_wait)
        except Failure as error:
            raise Failure(f"{error}{_advice(source, paths)}", error.document) from None
    cli.report(result, *outcome(result))


@click.command("list-files")
@click.argument("source", metavar="FROM", shell_complete=peer_names)
@click.argument("path", required=False, metavar="[PATH or GLOB]")
@standard
def list_files(cli: Invocation, source: str, path: str | None) -> None:
    """Show what may be fetched from a paired PC.

    Without PATH, this shows its fetch roots. PATH is a file or a folder in one, written as for fetch-files, or a
    quoted glob such as 'runs/**/*.pt'.
    """
    with cli.connect() as client:
        try:
            page = client.list_files(source, path)
        except BridgeError as error:
            raise BridgeError(f"{error}{_advice(source, [path] if path else [])}") from None
        entries = page["entries"]
        while "next" in page:
            page = client.list_files(source, path, after=page["next"])
            entries += page["entries"]
    lines = [] if cli.as_json else formats.table(("KIND", "SIZE", "MODIFIED", "PATH"), map(_entry_row, entries))
    cli.report({"entries": entries}, *(lines or ["Nothing is there."]))


@click.command()
@standard
def transfers(cli: Invocation) -> None:
    """List running and finished transfers, newest first."""
    history = cli.call("transfers")
    heading_and_rows = formats.table(("ID", "FROM", "TO", "STATUS", "SIZE", "UPDATED"), map(_row, history["transfers"]))
    lines = heading_and_rows[:1] or ["No transfers yet."]
    for progress, row in zip(history["transfers"], heading_and_rows[1:], strict=True):
        lines += [row, *(f"  {line}" for line in _details(progress))]
    cli.report(history, *lines)


@click.command()
@click.argument("id", shell_complete=cancellable_ids)
@standard
def cancel(cli: Invocation, id: str) -> None:
    """Cancel a transfer, or withdraw a message that is still queued.

    A message that waits for a name which nobody has had can be withdrawn too.
    """
    result = cli.call("cancel", id=id)
    too_late = f"It is too late to cancel {result['id']}: it has ended or left this PC."
    kept = [f"It is too late for {', '.join(result['tooLate'])}."] if result.get("tooLate") else []
    cli.report(result, f"Cancelled {result['id']}." if result["cancelled"] else too_late, *kept)


def _expanded(path: str) -> list[str]:
    """No shell on Windows expands wildcards. Brackets are ordinary in its names."""
    if os.name != "nt" or not {"*", "?"} & set(path):
        return [path]
    import glob

    return sorted(glob.glob(os.path.expanduser(path).replace("[", "[[]"))) or [path]


def _advice(source: str, paths: Iterable[str]) -> str:
    # The other PC may run another system, so either form counts as absolute.
    relative = any(not re.match(r"[/\\]|[A-Za-z]:", path) for path in paths)
    if relative and source.strip().lower().endswith("/console"):
        return f"\nconsole has no folder, so give absolute paths. See `agent-bridge list-files {source}`."
    return ""


def _entry_row(entry: Entry) -> tuple[str, ...]:
    size = formats.size(entry["size"]) if entry["kind"] == "file" else ""
    return entry["kind"], size, formats.moment(entry["modifiedAt"]), entry["path"]


def _details(progress: Document) -> list[str]:
    waiting = progress.get("waitingFor") and f"Waiting for {progress['waitingFor']}."
    state = progress.get("error") or waiting or progress.get("inbox")
    return ([one_line(state)] if state else []) + contents(progress, _LINES_IN_HISTORY)


def _row(progress: Document) -> tuple[str, ...]:
    status = progress["status"]
    return (
        progress["id"],
        progress["from"],
        progress["to"],
        f"{status} {progress['percent']}%" if status in ("running", "paused") else status,
        f"{formats.count(progress['totalFiles'], 'file')}, {formats.size(progress['totalBytes'])}",
        formats.ago(progress["updatedAt"]),
    )
