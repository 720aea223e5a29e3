"""The `doctor` command. Its checks are in `checks`."""

import click

from agentbridge.cli import formats
from agentbridge.cli.common import Invocation, standard
from agentbridge.errors import BridgeError


@click.command()
@standard
def doctor(cli: Invocation) -> None:
    """Find out why something does not work, and how to mend it.

    This changes nothing and starts no broker. It exits 1 if a check fails.
    """
    from agentbridge.cli.checks.survey import survey

    checks = list(survey(cli.home))
    width = max(len(check.name) for check in checks)
    lines = []
    for check in checks:
        label = f"{'ok' if check.ok else 'FAIL':<4}  {check.name:<{width}}  "
        lines.append(label + check.detail.replace("\n", "\n" + " " * len(label)))
    cli.report({"checks": [check._asdict() for check in checks]}, *lines)
    if failures := sum(not check.ok for check in checks):
        raise BridgeError(f"{formats.count(failures, 'check')} failed.")
