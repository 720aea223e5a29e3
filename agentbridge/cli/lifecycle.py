"""Starting, stopping and looking in on the broker."""

import contextlib
import os
import sys

import click

from agentbridge import __version__
from agentbridge.cli.common import Failure, Invocation, standard
from agentbridge.client import Document
from agentbridge.errors import NotRunning


@click.command()
@standard
def run(cli: Invocation) -> None:
    """Run the broker in the foreground, through twistd, until Ctrl-C."""
    from twisted.scripts import twistd

    os.umask(0o077)
    # The home's lock does a pidfile's job. On Windows, twistd has no such option.
    no_pidfile = [] if sys.platform == "win32" else ["--pidfile="]
    sys.argv = ["twistd", "--nodaemon", *no_pidfile, "agentbridge", "--home", str(cli.home.path)]
    twistd.run()


@click.command()
@standard
def start(cli: Invocation) -> None:
    """Start the broker in the background, unless it runs already.

    Returns once the broker answers, by which time networking has started or failed.
    """
    from agentbridge.launch import connect_or_start

    with connect_or_start(cli.home) as client:
        _report_running(cli, client.call("status"))


@click.command()
@standard
def stop(cli: Invocation) -> None:
    """Stop the broker, and wait until it has gone.

    Queued mail and unfinished transfers carry on at the next start. Agents' sessions do not start it again.
    """
    from agentbridge.launch import await_exit, is_locked

    try:
        stopped = cli.call("stop")
    except NotRunning as error:
        if cli.home.lock.exists() and is_locked(cli.home):
            advice = f"It may be starting, so try again. If that fails, see {cli.home.log} and end its process."
            raise NotRunning(f"A broker holds {cli.home.path} but does not answer. {advice}") from error
        # Sessions would otherwise restart a broker that had only crashed.
        with contextlib.suppress(FileNotFoundError):
            cli.home.stopped.touch(0o600)
        cli.report(_absent(cli), f"No broker is running for {cli.home.path}.")
    else:
        await_exit(cli.home, stopped["pid"])
        cli.report(stopped, "The broker has stopped.")


@click.command()
@standard
def status(cli: Invocation) -> None:
    """Show whether the broker runs, and what is not working. Exits 1 if none runs."""
    try:
        _report_running(cli, cli.call("status"))
    except NotRunning as error:
        raise Failure(str(error), _absent(cli)) from None


@click.command()
@click.option("--url", "print_only", is_flag=True, help="Only print the sign-in link.")
@standard
def dashboard(cli: Invocation, print_only: bool) -> None:
    """Open the dashboard in a browser.

    Starts the broker if none runs. The link signs in whoever has it, until the broker restarts.
    """
    import webbrowser

    from agentbridge.launch import connect_or_start

    with connect_or_start(cli.home) as client:
        link = client.call("dashboard")
    cli.report(link, link["url"])
    if not print_only and not webbrowser.open(link["url"]):
        cli.warn("No browser could be started. Open the link in one on this PC.")


def _report_running(cli: Invocation, facts: Document) -> None:
    problems = list(facts["problems"])
    if facts["version"] != __version__:
        problems.append(
            f"The broker is version {facts['version']}, but this command is {__version__}. "
            "Run `agent-bridge stop`, then `agent-bridge start`."
        )
    cli.report(
        {**facts, "problems": problems},
        f"The broker is running for {facts['home']} (version {facts['version']}, pid {facts['pid']}).",
        *(f"Problem: {problem}" for problem in problems),
    )


def _absent(cli: Invocation) -> Document:
    return {"running": False, "pid": None, "version": None, "home": str(cli.home.path)}
