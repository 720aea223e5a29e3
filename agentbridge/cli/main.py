"""The entry point, and the table of commands."""

import gc
import importlib
import io
import json
import sys
from typing import NoReturn

import click

from agentbridge import __version__
from agentbridge.cli.common import FAILED, shared_options

# By section of the help: each command's name, and the module that has it under that name.
_SECTIONS = {
    "Setting up": {
        "connect": "connect",
        "install": "agents",
        "uninstall": "agents",
        "service": "login",
        "doctor": "doctor",
        "completion": "completion",
    },
    "Messages": {"peers": "mail", "send": "mail", "inbox": "mail", "sent": "mail", "history": "history"},
    "Projects": {"send-project": "projects", "apply": "projects"},
    "Files": {
        "send-files": "files",
        "fetch-files": "files",
        "list-files": "files",
        "transfers": "files",
        "cancel": "files",
    },
    "Other PCs": {
        "network": "network",
        "configure": "network",
        "pair": "pairing",
        "link": "pairing",
        "verify": "pairing",
        "relink": "pairing",
        "unlink": "pairing",
    },
    "The broker": {
        "start": "lifecycle",
        "stop": "lifecycle",
        "restart": "lifecycle",
        "status": "status",
        "run": "lifecycle",
        "dashboard": "lifecycle",
        "clean": "clean",
        "mcp": "agents",
    },
}
_MODULES = {name: module for section in _SECTIONS.values() for name, module in section.items()}


class _LazyGroup(click.Group):
    """Imports only the command that runs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in _MODULES else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name = args[0].strip().lower().replace("_", "-")
        if name == "help" and not ctx.resilient_parsing:
            return self.resolve_command(ctx, [*args[1:], "--help"]) if args[1:] else _show_help(ctx)
        if name not in _MODULES and not ctx.resilient_parsing:
            import difflib

            guesses = " or ".join(f"'{guess}'" for guess in difflib.get_close_matches(name, _MODULES, 2))
            ctx.fail(f"No such command {name!r}." + (f" Did you mean {guesses}?" if guesses else ""))
        return super().resolve_command(ctx, [name, *args[1:]])

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULES))
        for title, names in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), _load(name).get_short_help_str(100)) for name in names])


def _show_help(context: click.Context) -> NoReturn:
    click.echo(context.get_help())
    context.exit()


def _load(name: str) -> click.Command:
    module = importlib.import_module(f"agentbridge.cli.{_MODULES[name]}")
    command: click.Command = getattr(module, name.replace("-", "_"))
    return command


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Run `agent-bridge COMMAND --help` for a command's arguments.",
)
@click.version_option(__version__, message="agent-bridge %(version)s")
@shared_options
def agent_bridge() -> None:
    """Let coding agents on different PCs message each other and send files.

    To begin, run `agent-bridge connect` on both PCs.
    """


def main() -> None:
    # Searching the imported modules for garbage at exit would take a tenth of a short command's time.
    gc.freeze()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows would write to a pipe in a legacy code page, which no agent's shell expects.
            stream.reconfigure(encoding="utf-8" if sys.platform == "win32" else None, errors="backslashreplace")
    try:
        # On Windows, click would expand wildcards and variables in the text of a message.
        status = agent_bridge.main(prog_name="agent-bridge", standalone_mode=False, windows_expand_args=False)
    except click.ClickException as error:
        if isinstance(error, click.NoSuchOption) and not error.option_name.startswith("--"):
            advice = "Put -- before a path or a text that starts with a dash."
            error = click.UsageError(f"No such option {error.option_name!r}. {advice}", error.ctx)
        error.show()
        if "--json" in sys.argv:
            print(json.dumps({"error": error.format_message()}, indent=2))
        status = error.exit_code
    except click.Abort:
        status = FAILED
    sys.exit(status)
