"""Shell completion: the script, and the names that only a running broker knows."""

import os
from collections.abc import Callable

import click

from agentbridge.cli.common import Invocation, standard
from agentbridge.client import FINAL_STATUSES, Client
from agentbridge.errors import BridgeError

Completer = Callable[[click.Context, click.Parameter, str], list[str]]

_SHELLS = ("bash", "zsh", "fish")
_PATIENCE_SECONDS = 1


@click.command()
@click.argument("shell", type=click.Choice(_SHELLS, case_sensitive=False), required=False)
@standard
def completion(cli: Invocation, shell: str | None) -> None:
    """Print the script for tab completion in a shell.

    \b
    bash, in ~/.bashrc:   eval "$(agent-bridge completion bash)"
    zsh, in ~/.zshrc:     eval "$(agent-bridge completion zsh)"
    fish, in config.fish: agent-bridge completion fish | source
    """
    from click.shell_completion import get_completion_class

    writer = get_completion_class(shell or os.path.basename(os.environ.get("SHELL", "")))
    if writer is None:
        raise click.UsageError(f"Name your shell, one of {', '.join(_SHELLS)}.")
    root = click.get_current_context().find_root().command
    script = writer(root, {}, "agent-bridge", "_AGENT_BRIDGE_COMPLETE").source()
    cli.report({"script": script}, script)


def _from_broker(names: Callable[[Client], list[str]]) -> Completer:
    def complete(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
        try:
            with Client(context.meta.get("home"), timeout=_PATIENCE_SECONDS) as client:
                return [name for name in names(client) if name.startswith(typed)]
        except BridgeError:
            return []

    return complete


@_from_broker
def peer_names(client: Client) -> list[str]:
    return [peer["name"] for peer in client.peers()]


@_from_broker
def pc_names(client: Client) -> list[str]:
    return [pc["name"] for pc in client.call("network")["paired"]]


@_from_broker
def cancellable_ids(client: Client) -> list[str]:
    transfers = [transfer["id"] for transfer in client.transfers() if transfer["status"] not in FINAL_STATUSES]
    return transfers + [message["id"] for message in client.sent() if message["state"] == "queued"]
