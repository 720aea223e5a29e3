"""Making, checking, moving and ending pairings."""

import time

import click

from agentbridge.cli import formats
from agentbridge.cli.codes import is_code, read_code
from agentbridge.cli.common import Invocation, standard
from agentbridge.cli.completion import pc_names
from agentbridge.cli.mail import peer_table
from agentbridge.cli.network import loopback_notice, reachable_addresses


@click.command()
@click.argument("words", nargs=-1, metavar="[CODE ADDRESS]")
@click.option("--revoke", is_flag=True, help="End every code that has not been used, instead of making one.")
@standard
def pair(cli: Invocation, words: tuple[str, ...], revoke: bool) -> None:
    """Make a code that lets one other PC pair with this one.

    Run this on the PC that stays put, and `agent-bridge link` on the other. Given CODE and ADDRESS, it does what
    `link` does.
    """
    if revoke and words:
        raise click.UsageError("--revoke ends every unused code, so it takes no CODE.")
    if len(words) == 1:
        raise click.UsageError("Give both CODE and ADDRESS to use a code, or neither to make one.")
    if revoke:
        result = cli.call("revoke")
        count = result["revoked"]
        cli.report(result, f"Revoked {formats.count(count, 'code')}." if count else "There was no unused code.")
    elif words:
        _link(cli, words[-1], words[:-1])
    else:
        _invite(cli)


@click.command()
@click.argument("address")
@click.argument("code", nargs=-1, metavar="[CODE]")
@standard
def link(cli: Invocation, address: str, code: tuple[str, ...]) -> None:
    """Pair with the PC at ADDRESS, using the code that it made.

    ADDRESS is host, host:port or [v6]:port. Leave CODE out to be asked for it, which keeps it out of your shell's
    history, or give - to read it from stdin.
    """
    _link(cli, address, code)


@click.command()
@click.argument("pc", shell_complete=pc_names)
@click.argument("address")
@standard
def relink(cli: Invocation, pc: str, address: str) -> None:
    """Dial a paired PC at a new ADDRESS from now on.

    Run this on the PC that ran `link`. The address is saved only once the PC there has proved that it has the key.
    """
    moved = cli.call("relink", pc=pc, address=address)
    cli.report(moved, f"Linked to {moved['name']} at {address.strip()}.")


@click.command()
@click.argument("pc", shell_complete=pc_names)
@standard
def unlink(cli: Invocation, pc: str) -> None:
    """Revoke a pairing, and end its link, transfers and queued mail."""
    removed = cli.call("unlink", pc=pc)
    cli.report(removed, f"Unlinked {pc.strip()}. If it was away, or has another broker, unlink this PC there too.")


@click.command()
@click.argument("pc", shell_complete=pc_names)
@standard
def verify(cli: Invocation, pc: str) -> None:
    """Time a round trip to a paired PC, and list who is online there."""
    result = cli.call("verify", pc=pc)
    cli.report(result, f"{pc.strip()} answered in {result['roundTripMs']:g} ms.", "", *peer_table(result["peers"]))


def _invite(cli: Invocation) -> None:
    with cli.connect() as client:
        invitation = client.call("pair")
        facts = client.call("network")
    lifetime = formats.duration(invitation["expiresAt"] - time.time() * 1000)
    addresses = reachable_addresses(facts) or [f"ADDRESS:{facts['port']}"]
    cli.report(
        invitation,
        f"Pairing code: {invitation['shortCode']}",
        "",
        f"On the other PC, run {'this' if len(addresses) == 1 else 'one of these'} and type the code:",
        *(f"  agent-bridge link {address}" for address in addresses),
        *loopback_notice(facts),
        "",
        f"The code pairs one PC, within {lifetime}. Whoever has it can pair, so keep it private.",
        "To end it sooner, run `agent-bridge pair --revoke`.",
        "A PC with the Node broker needs this form of it:",
        invitation["code"],
    )


def _sort_out(address: str, words: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
    """`link` and `pair` take opposite orders, so people mix them up. A code's check character shows which is which."""
    if is_code(address, *words):
        raise click.UsageError("Give the other PC's ADDRESS too. It is shown there beside the code.")
    if words and not is_code(*words):
        for other, code in ((words[-1], (address, *words[:-1])), (words[0], (*words[1:], address))):
            if is_code(*code):
                return other, code
        if is_code(*words[1:]) or is_code(*words[:-1]):
            raise click.UsageError("Write ADDRESS as one word, such as 192.168.1.20:48148.")
    return address, words


def _link(cli: Invocation, address: str, words: tuple[str, ...]) -> None:
    address, words = _sort_out(address, words)
    # Connecting first spares the person from typing a code that nothing could use.
    with cli.connect() as client:
        code = read_code() if words in ((), ("-",)) else " ".join(words)
        pc = client.call("link", address=address, code=code)
    cli.report(
        pc,
        f"Paired with {pc['name']}, whose fingerprint is {pc['fingerprint']}.",
        f"Try it: agent-bridge send {pc['name']}/console hello",
    )
