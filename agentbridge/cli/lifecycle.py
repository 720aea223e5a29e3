"""Starting, stopping and looking in on the broker."""

import os
import sys

import click

from agentbridge.cli.common import Invocation, standard
from agentbridge.cli.status import absent, report_running


@click.command()
@click.option("--unless-running", is_flag=True, help="Exit 0 if a broker runs already, as a supervisor needs.")
@standard
def run(cli: Invocation, unless_running: bool) -> None:
    """Run the broker in the foreground, through twistd, until Ctrl-C."""
    from twisted.scripts import twistd

    from agentbridge.launch import is_locked

    os.umask(0o077)
    sys.argv = ["twistd", *twistd_options(sys.platform), "agentbridge", "--home", str(cli.home.path)]
    try:
        twistd.run()
    except SystemExit:
        if not (unless_running and is_locked(cli.home)):
            raise
        cli.say(f"A broker is already running for {cli.home.path}.")


def twistd_options(platform: str) -> list[str]:
    # The home's lock does a pidfile's job. On Windows, twistd has no such option.
    no_pidfile = [] if platform == "win32" else ["--pidfile="]
    # On macOS Twisted would pick select, which cannot watch a descriptor above 1,023.
    reactor = ["--reactor=kqueue"] if platform == "darwin" else []
    return ["--nodaemon", *no_pidfile, *reactor]


@click.command()
@standard
def start(cli: Invocation) -> None:
    """Start the broker in the background, unless it runs already.

    Returns once the broker answers, by which time networking has started or failed.
    """
    from agentbridge.launch import connect_or_start

    with connect_or_start(cli.home) as client:
        # The logon task runs this under pythonw, which has no stdout.
        if sys.stdout:
            report_running(cli, client.call("status"))


@click.command()
@standard
def stop(cli: Invocation) -> None:
    """Stop the broker, and wait until it has gone.

    Queued mail and unfinished transfers carry on at the next start. Agents' sessions do not start it again.
    """
    from agentbridge.launch import stop_broker

    if stopped := stop_broker(cli.home):
        cli.report(stopped, "The broker has stopped.")
    else:
        cli.report(absent(cli), f"No broker is running for {cli.home.path}.")


@click.command()
@standard
def restart(cli: Invocation) -> None:
    """Stop the broker if it runs, and start it again, as after an upgrade.

    Agents' sessions join the new one by themselves.
    """
    from agentbridge.launch import connect_or_start, stop_broker

    stop_broker(cli.home)
    with connect_or_start(cli.home) as client:
        report_running(cli, client.call("status"))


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
