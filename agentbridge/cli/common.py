"""What every command shares: `--json`, `--home`, output, and how a failure ends.

    @click.command()
    @click.argument("pc")
    @standard
    def unlink(cli: Invocation, pc: str) -> None:
        cli.report(cli.call("unlink", pc=pc), f"Unlinked {pc}.")

A command fails by raising `BridgeError`. All text is made printable on its way out; pass a peer's text through
`one_line` as well wherever it must not start a line of its own.
"""

import functools
import json
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import click

from agentbridge.client import Client, Document
from agentbridge.errors import BridgeError
from agentbridge.home import Home
from agentbridge.system import cwd
from agentbridge.text import printable

FAILED = 1


class Failure(BridgeError):
    """A failure that has more to give under `--json` than its text."""

    def __init__(self, text: str, document: Mapping[str, Any]) -> None:
        super().__init__(text)
        self.document = document


class Invocation:
    """One run of a command."""

    def __init__(self, home: Home, *, as_json: bool) -> None:
        self.home = home
        self.as_json = as_json
        self._reported = False

    def connect(self) -> Client:
        return Client(self.home)

    def call(self, operation: str, /, **arguments: object) -> Document:
        with self.connect() as client:
            return client.call(operation, **arguments)

    def say(self, *lines: str) -> None:
        """Show text to the person. Under `--json` it goes to stderr, which leaves stdout to the one document."""
        if self.as_json:
            self.warn(*lines)
        elif lines:
            _write_out(printable("\n".join(lines)))

    def warn(self, *lines: str) -> None:
        if lines:
            click.echo(printable("\n".join(lines)), err=True)

    def report(self, document: Mapping[str, Any], *lines: str) -> None:
        """Give the result, once: `document` under `--json`, else `lines`. It is flushed when this returns."""
        self._reported = True
        if self.as_json:
            _write_out(json.dumps(document, indent=2))
        else:
            self.say(*lines)

    def confirm(self, question: str, *, default: bool = False) -> bool:
        return click.confirm(printable(question), default=default, err=True)

    def fail(self, text: str, document: Mapping[str, Any] | None = None) -> NoReturn:
        self.warn(text)
        if self.as_json and not self._reported:
            self.report({"error": text, **(document or {})})
        sys.exit(FAILED)


def shared_options(function: Callable[..., None]) -> Callable[..., None]:
    """Accept `--json` and `--home`. Groups take them too, so that they may come before the command's name."""
    json_option = click.option(
        "--json", is_flag=True, expose_value=False, callback=_remember, help="Print one JSON document."
    )
    home_option = click.option(
        "--home",
        type=click.Path(file_okay=False, readable=False),
        metavar="DIR",
        expose_value=False,
        callback=_remember,
        help="The broker's folder, if not ~/.agent-bridge.  [env: AGENT_BRIDGE_HOME]",
    )
    return json_option(home_option(function))


def standard(function: Callable[..., None]) -> Callable[..., None]:
    """The innermost decorator of every command. The function takes an `Invocation`, then its own parameters."""

    @shared_options
    @functools.wraps(function)
    def invoke(**parameters: Any) -> None:
        given = click.get_current_context().meta
        try:
            cli = Invocation(Home(given.get("home")), as_json=given.get("json", False))
        except FileNotFoundError:
            raise click.ClickException(cwd.ADVICE) from None
        try:
            function(cli, **parameters)
        except Failure as error:
            cli.fail(str(error), error.document)
        except BridgeError as error:
            cli.fail(str(error))
        except KeyboardInterrupt:
            cli.fail("Interrupted.")
        except click.Abort:
            cli.warn("")
            cli.fail("Stopped at a question that was not answered. Run this on a terminal, or see --help.")
        except click.ClickException, click.exceptions.Exit:
            raise
        except OSError as error:
            cli.fail(_describe_os_error(error))
        except Exception as error:
            cli.fail(_describe_bug(error))

    return invoke


def _remember(context: click.Context, option: click.Parameter, value: object) -> None:
    # An unset variable in a script must not stand for the real home.
    if value == "":
        raise click.BadParameter("must not be empty.")
    if value:
        context.meta[str(option.name)] = value


def _write_out(text: str) -> None:
    if not sys.stdout:
        sys.exit("Cannot write the output: stdout is closed.")
    try:
        print(text, flush=True)
    except OSError as error:
        # Python would try the unwritten text again as it exits, and complain.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        # A reader that has had enough, such as `head`, needs no explanation.
        sys.exit(FAILED if isinstance(error, BrokenPipeError) else f"Cannot write the output: {error.strerror}.")


def _describe_os_error(error: OSError) -> str:
    if error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, FileNotFoundError) and cwd.real_folder(os.curdir) == cwd.DELETED:
        return cwd.ADVICE
    return f"{error.strerror or error}."


def _describe_bug(error: Exception) -> str:
    """The kind and the place, but not the text, which nobody has checked for secrets."""
    import traceback

    place = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"This is a bug in agent-bridge: {type(error).__name__} at {place.filename}:{place.lineno}. Please report it."
    )
