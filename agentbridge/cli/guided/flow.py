"""From nothing to a verified pairing, in order."""

import time

from agentbridge import config
from agentbridge.cli.common import Invocation
from agentbridge.cli.guided.extras import offer_extras
from agentbridge.cli.guided.inviting import invite
from agentbridge.cli.guided.joining import join
from agentbridge.cli.guided.questions import ask, show_menu
from agentbridge.cli.guided.settings import settle
from agentbridge.cli.mail import peer_table
from agentbridge.client import Client, Document
from agentbridge.errors import BridgeError, InvalidInput
from agentbridge.launch import connect_or_start

_ROLES = (
    "Create a code here. Do this on the PC that stays put, since only the other one dials.",
    "Connect to a PC that shows a code.",
)
_VERIFY_SECONDS = 10
_RETRY_SECONDS = 0.2


def guide(cli: Invocation, *, yes: bool) -> None:
    # A file that cannot be read cannot be saved either, which is better said before any question.
    config.load(cli.home.config)
    cli.say("This pairs two PCs. Run `agent-bridge connect` on both.")
    show_menu(cli, "Which side is this?", _ROLES)
    inviting = ask(cli, "Number", _is_inviting)
    with connect_or_start(cli.home) as client:
        facts = settle(cli, client, inviting=inviting, yes=yes)
        pc = (invite if inviting else join)(cli, client, facts)
        cli.say("", f"Paired with {pc['name']}.")
        cli.say(f"  Its fingerprint  {pc['fingerprint']}", f"  This PC's        {facts['identity']['fingerprint']}")
        echo = _verify(client, pc)
    result = {"id": pc["id"], "name": pc["name"], "fingerprint": pc["fingerprint"], **echo}
    cli.report(result, "", f"It answered in {echo['roundTripMs']:g} ms. Online there:", *peer_table(echo["peers"]))
    if not cli.as_json:
        offer_extras(cli)
    cli.say(
        "",
        "Things to try:",
        f"  agent-bridge send {pc['name']}/console hello    (there: agent-bridge inbox)",
        f"  agent-bridge send-files {pc['name']}/console FILE",
        "  agent-bridge peers",
        "  agent-bridge dashboard",
    )


def _is_inviting(typed: str) -> bool:
    if typed.lower() not in ("1", "create", "2", "connect"):
        raise InvalidInput("Type 1 or 2.")
    return typed.lower() in ("1", "create")


def _verify(client: Client, pc: Document) -> Document:
    """A new link drops once while the code's key is replaced, so the first echo may find it down."""
    deadline = time.monotonic() + _VERIFY_SECONDS
    while True:
        try:
            return client.call("verify", pc=pc["id"])
        except BridgeError as error:
            if time.monotonic() > deadline:
                advice = "The pairing is saved; `agent-bridge doctor` shows how it stands."
                raise BridgeError(f"The link to {pc['name']} could not be checked. {error} {advice}") from None
        time.sleep(_RETRY_SECONDS)
