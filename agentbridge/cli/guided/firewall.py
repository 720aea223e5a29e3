"""Going through the firewall with the person."""

import sys

from agentbridge.cli.common import Invocation
from agentbridge.errors import BridgeError
from agentbridge.system import firewall


def review_firewall(cli: Invocation, port: int | None, discovery: bool, interface: str | None = None) -> None:
    """Only Windows has its rules added, and only on an answer to this very question."""
    review = firewall.review(port, discovery, interface)
    cli.say("", f"Firewall: {review['status']['detail']}")
    plan = review["plan"]
    if review["status"]["state"] == "allowed" or not plan["commands"]:
        return
    cli.say("", *(f"  {command}" for command in plan["commands"]), "", plan["explanation"])
    if sys.platform != "win32":
        cli.say("Unless such rules exist, read these and run them in another terminal.")
    elif cli.confirm("Add these rules now? Windows will ask for an administrator's consent."):
        try:
            cli.say(firewall.apply(port, discovery, interface)["status"]["detail"])
        except BridgeError as error:
            cli.warn(str(error))
