"""Sending a project to another PC, and applying one that has come."""

import click

from agentbridge.cli import formats, progress
from agentbridge.cli.common import Failure, Invocation, standard
from agentbridge.cli.completion import peer_names
from agentbridge.client import Document
from agentbridge.text import one_line

_LISTED = 20
_FOLDER = click.Path(readable=False)


@click.command("send-project")
@click.argument("to", shell_complete=peer_names)
@click.argument("folder", metavar="[DIR]", default=".", type=_FOLDER)
@progress.message_option
@click.option("--include", multiple=True, metavar="PATTERN", help="Send these ignored or secret files too.")
@progress.no_wait_option
@standard
def send_project(
    cli: Invocation, to: str, folder: str, message: str | None, include: tuple[str, ...], no_wait: bool
) -> None:
    """Send a working tree, committed or not, for a peer to apply.

    It goes with its branch and recent history, and after the first time only changes travel. Ignored files, and
    untracked .env files and private keys, stay here.
    """
    if not folder:
        raise click.BadParameter("must not be empty.", param_hint="DIR")
    with cli.connect() as client:
        with progress.refusing_when_away():
            begun = client.send_project(to, folder, message=message, include=include, queue=no_wait)
        # The transfer's own paths are those of the pack.
        sent: Document = {**begun, **progress.see_through(cli, client, begun, no_wait), "paths": begun["paths"]}
    if sent.get("status", "completed") == "completed":
        outcome = f"Sent to {sent.get('peer', to)} ({formats.size(sent['bytes'])})."
    else:
        outcome = f"The send is {sent['status']}. `agent-bridge transfers` follows it."
    advice = ["To send a file that was left out, name it with --include."] if sent["leftOut"] else []
    next_step = f"It is applied there with `agent-bridge apply {sent['id']}`."
    cli.report(sent, one_line(outcome), sent["summary"], *advice, *sent["notes"], next_step)


@click.command()
@click.argument("id")
@click.argument("folder", metavar="[DIR]", required=False, type=_FOLDER)
@click.option("--dry-run", is_flag=True, help="Only show what would change.")
@click.option("--merge", is_flag=True, help="On a conflict, write the files with markers.")
@click.option("--undo", is_flag=True, help="Take this apply back, keeping later edits.")
@standard
def apply(cli: Invocation, id: str, folder: str | None, dry_run: bool, merge: bool, undo: bool) -> None:
    """Merge a project that has arrived into a folder, or put it in a new one.

    ID is the transfer's. DIR is by default where the project was last sent from or applied, else the current folder if
    that holds it, else a new folder in the current one. On a conflict this writes nothing and exits 1.
    """
    with cli.connect() as client:
        applied = client.apply_project(id, folder, dry_run=dry_run, merge=merge, undo=undo)
    lines = [*applied["notes"], *_section("Left out by the sender:", applied["leftOut"], len(applied["leftOut"]))]
    if applied["conflicts"]:
        raise Failure("\n".join([*lines, *_section("Conflicts:", applied["conflicts"])]), applied)
    changed = applied["changed"]
    listed = _section("Files:", changed, len(changed)) if dry_run or len(changed) <= _LISTED else []
    cli.report(applied, *lines, *listed)


def _section(heading: str, paths: list[str], most: int = _LISTED) -> list[str]:
    more = [f"  and {len(paths) - most:,} more"] if len(paths) > most else []
    return [heading, *(f"  {one_line(path)}" for path in paths[:most]), *more] if paths else []
