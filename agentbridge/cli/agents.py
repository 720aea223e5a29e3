"""Commands for coding agents: `mcp`, `install` and `uninstall`."""

import contextlib
from typing import TYPE_CHECKING

import click

from agentbridge.cli.common import Invocation, standard
from agentbridge.errors import BridgeError, NotRunning
from agentbridge.home import Home

if TYPE_CHECKING:
    from agentbridge.agents.install.plan import AgentClient, Step

    Plan = dict[AgentClient, list[Step]]

_CLIENTS = ("claude", "codex", "opencode")


class _Choice(click.Choice[str]):
    def normalize_choice(self, choice: object, ctx: click.Context | None) -> str:
        return str(choice).strip().lower().replace(" ", "-").removesuffix("-code")


_names = click.argument("names", nargs=-1, type=_Choice(_CLIENTS), metavar="[claude|codex|opencode]...")
_yes = click.option("--yes", "-y", is_flag=True, help="Answer yes to every question.")
_dry_run = click.option("--dry-run", is_flag=True, help="Show the plan and change nothing.")


@click.command()
@click.option("--name", help="The name that peers write to.  [default: the agent's kind and its folder]")
@click.option(
    "--agent", type=_Choice([*_CLIENTS, "other"]), help="The kind of agent.  [default: what the MCP client says it is]"
)
@click.option("--job-of", metavar="PEER", help="Join as a job runner of this session.")
@standard
def mcp(cli: Invocation, name: str | None, agent: str | None, job_of: str | None) -> None:
    """Serve one agent session over MCP on stdio.

    An agent's client runs this, once `agent-bridge install` has registered it.
    """
    if name is not None:
        from agentbridge.wire.schema import Name, structure

        name = structure(name.strip(), Name, "--name")

    from agentbridge.agents.server import serve

    serve(cli.home, name=name, agent=agent, job_of=job_of and job_of.strip())


@click.command()
@_names
@_yes
@_dry_run
@click.option("--no-approve", is_flag=True, help="Do not pre-approve the mail tools and reading the inbox.")
@click.option(
    "--approve-projects",
    is_flag=True,
    help="Also pre-approve send_project and apply_project, for a PC that works unattended.",
)
@standard
def install(
    cli: Invocation, names: tuple[str, ...], yes: bool, dry_run: bool, no_approve: bool, approve_projects: bool
) -> None:
    """Register with Claude Code, Codex and opencode.

    Without a name, this takes each of them that is on PATH. It shows its plan and asks before it changes anything.
    """
    from agentbridge.agents.install import node_plugin_traces
    from agentbridge.agents.install.plan import MAIL_TOOLS, PROJECT_TOOLS

    if no_approve and approve_projects:
        raise click.UsageError("--no-approve and --approve-projects contradict each other. Give one of them.")
    plan, warnings = _plan(cli, names, MAIL_TOOLS + PROJECT_TOOLS * approve_projects)
    if no_approve:
        plan = _without_approvals(plan)
    _show(cli, plan, "is already set up")
    cli.warn(*warnings)
    if traces := node_plugin_traces(cli.home):
        cli.warn("", "Warning: the Node plugin has the same tools, home and ports, so use only one of us.", *traces)
    offering = plan != _without_approvals(plan)
    if any(plan.values()):
        cli.say(
            "",
            "Mail from this PC and from paired PCs will wake idle sessions, which spends tokens.",
            "To prevent that, run `agent-bridge configure --no-wake`.",
        )
    if offering:
        cli.say(
            f"The mail tools are {', '.join(MAIL_TOOLS)}. The inbox is {cli.home.inbox}.",
            "With the project tools, a peer can have an agent here change a folder or send one, without asking you."
            if approve_projects
            else "The tools that move files will still ask.",
        )
    if not dry_run and not yes:
        if any(_without_approvals(plan).values()):
            _ask_to_proceed(cli, default=True)
        if offering and not cli.confirm("Pre-approve, so that a woken agent can answer without you?", default=True):
            plan = _without_approvals(plan)
    applied = _apply(plan, dry_run)
    theirs = [] if dry_run else [step for client in plan for step in client.steps_left_to_user()]
    closing = ["", "Done. Restart any open agent sessions."] if applied else []
    cli.report({**_summary(plan, applied), "warnings": warnings + traces, "yourSteps": theirs}, *closing, *theirs)


@click.command()
@_names
@_yes
@_dry_run
@standard
def uninstall(cli: Invocation, names: tuple[str, ...], yes: bool, dry_run: bool) -> None:
    """Undo `install`, and say what is still running and stored."""
    plan = {client: client.uninstall_steps() for client in _named(cli, names)}
    _show(cli, plan, "has nothing of ours")
    if any(plan.values()) and not dry_run and not yes:
        _ask_to_proceed(cli, default=False)
    applied = _apply(plan, dry_run)
    closing = ["", "Done. Open sessions keep the tools until they end."] if applied else []
    remaining = _remaining(cli, [client for client in _named(cli, ()) if names and client.name not in names])
    cli.report({**_summary(plan, applied), "remaining": remaining}, *closing, "", *remaining)


def _remaining(cli: Invocation, others: list[AgentClient]) -> list[str]:
    """What is still running and stored, in the order in which to remove it."""
    from agentbridge.system.login import login_item

    option = "" if cli.home.path == Home().path else f" --home {cli.home.path}"
    lines = []
    for client in others:
        with contextlib.suppress(BridgeError):
            if client.is_registered():
                lines.append(f"{client.title} still has the tools. Run `agent-bridge uninstall {client.name}{option}`.")
    if login_item(cli.home).is_installed():
        lines.append(f"The broker starts when you log in. Run `agent-bridge service uninstall{option}`.")
    with contextlib.suppress(NotRunning), cli.connect():
        lines.append(f"The broker is running, and paired PCs can reach it. Run `agent-bridge stop{option}`.")
    if cli.home.path.exists():
        lines.append(f"Keys, mail, received files and projects are in {cli.home.path}. Delete it to remove them.")
    return [
        *lines,
        "The package is txagentbridge. Remove it with what installed it, as in `pipx uninstall txagentbridge`.",
    ]


def _plan(cli: Invocation, names: tuple[str, ...], approved: tuple[str, ...]) -> tuple[Plan, list[str]]:
    """With a warning for each client that is left out for its version. That is an error if it leaves too little."""
    from agentbridge.agents.install.plan import Unsupported

    clients = _found(cli, names)
    plan, warnings = {}, []
    for client in clients:
        try:
            plan[client] = client.install_steps(approved)
        except Unsupported as error:
            if names or len(clients) == 1:
                raise
            warnings.append(f"{client.title} is left out. {error}")
    return plan, warnings


def _named(cli: Invocation, names: tuple[str, ...]) -> list[AgentClient]:
    from agentbridge.agents.install import agent_clients

    return [client for client in agent_clients(cli.home) if client.name in (names or _CLIENTS)]


def _found(cli: Invocation, names: tuple[str, ...]) -> list[AgentClient]:
    clients = _named(cli, names)
    found = [client for client in clients if client.executable]
    if not found or (names and found != clients):
        missing = ", ".join(client.name for client in clients if not client.executable)
        raise BridgeError(f"Not on PATH: {missing}. Install the agent's own CLI first, or add its folder to PATH.")
    return found


def _without_approvals(plan: Plan) -> Plan:
    return {client: [step for step in steps if not step.approval] for client, steps in plan.items()}


def _show(cli: Invocation, plan: Plan, when_empty: str) -> None:
    for client, steps in plan.items():
        heading = f"{client.title}:" if steps else f"{client.title} {when_empty}."
        cli.say(heading, *(f"  - {step.description}" for step in steps))


def _ask_to_proceed(cli: Invocation, *, default: bool) -> None:
    try:
        agreed = cli.confirm("Go ahead?", default=default)
    except click.Abort:
        agreed = False
    if not agreed:
        raise BridgeError("Nothing was changed. To go ahead without being asked, add --yes.")


def _apply(plan: Plan, dry_run: bool) -> bool:
    steps = [] if dry_run else [step for steps in plan.values() for step in steps]
    for step in steps:
        step.apply()
    return bool(steps)


def _summary(plan: Plan, applied: bool) -> dict[str, object]:
    clients = [{"name": client.name, "steps": [step.description for step in steps]} for client, steps in plan.items()]
    return {"clients": clients, "changed": applied}
