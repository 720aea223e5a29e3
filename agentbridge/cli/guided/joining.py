"""The side that picks the other PC and types its code."""

import functools
import time

from agentbridge.cli import formats
from agentbridge.cli.codes import prompt_for_code
from agentbridge.cli.common import Invocation
from agentbridge.cli.guided.firewall import review_firewall
from agentbridge.cli.guided.questions import ask, numbered, show_menu
from agentbridge.client import Client, Document
from agentbridge.errors import BridgeError, InvalidInput, NotRunning
from agentbridge.wire import announcement
from agentbridge.wire.addresses import read_address
from agentbridge.wire.codes import read_code

_POLL_SECONDS = 0.1
_LOOK_AGAIN = "look again"


def join(cli: Invocation, client: Client, facts: Document) -> Document:
    """The PC that was paired with. A failed attempt saves nothing, so the person is simply asked again."""
    looking = facts["config"]["discovery"]
    if looking and not _look(cli, client):
        review_firewall(cli, None, discovery=True)
    address = None
    while True:
        address = _ask_address(cli, client, address, looking=looking)
        try:
            return client.call("link", address=address, code=_ask_code(cli))
        except NotRunning:
            raise
        except BridgeError as error:
            cli.warn("", str(error), "Try again, or press Ctrl-C to stop.")


def _ask_address(cli: Invocation, client: Client, last: str | None, *, looking: bool) -> str:
    while True:
        strangers = _strangers(client)
        addresses = [formats.address(pc["host"], pc["port"]) for pc in strangers]
        if strangers:
            entries = (f"{pc['name']} at {address}" for pc, address in zip(strangers, addresses, strict=True))
            show_menu(cli, "PCs that announce themselves here (only the code proves which is which):", entries)
        else:
            cli.say("")
        question = "Number or address of the other PC" if strangers else "Address of the other PC"
        default = last or ("1" if len(strangers) == 1 else _LOOK_AGAIN if looking else None)
        names = [pc["name"].lower() for pc in strangers]
        choices = {name: each for name, each in zip(names, addresses, strict=True) if names.count(name) == 1}
        answer = ask(cli, question, functools.partial(_understand, choices | numbered(addresses)), default)
        if answer != _LOOK_AGAIN:
            return answer
        _look(cli, client)


def _understand(choices: dict[str, str], typed: str) -> str:
    return typed if typed == _LOOK_AGAIN else choices.get(typed.lower()) or str(read_address(typed))


def _ask_code(cli: Invocation) -> str:
    while True:
        code = prompt_for_code()
        try:
            read_code(code)
        except InvalidInput as error:
            cli.warn(str(error))
        else:
            return code


def _look(cli: Invocation, client: Client) -> bool:
    """Wait until some PC is heard, or for as long as every PC takes to announce itself."""
    cli.say("", "Looking for other PCs...")
    deadline = time.monotonic() + announcement.INTERVAL_SECONDS + 1
    while time.monotonic() < deadline:
        if _strangers(client):
            return True
        time.sleep(_POLL_SECONDS)
    cli.say("None was heard. The other PC shows its address along with the code.")
    return False


def _strangers(client: Client) -> list[Document]:
    facts = client.call("network")
    linked = {pc["id"] for pc in facts["paired"] if pc["connected"]}
    return [pc for pc in facts["discovered"] if pc["id"] not in linked]
