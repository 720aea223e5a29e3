"""Checks on the broker and the settings that it runs with."""

import os
from pathlib import Path

from agentbridge import __version__
from agentbridge.cli.checks.result import Check, failed, passed
from agentbridge.client import Document
from agentbridge.config import NetworkSettings
from agentbridge.home import Home
from agentbridge.launch import is_locked
from agentbridge.wire.schema import unstructure


def check_broker(home: Home, status: Document | None) -> Check:
    """`status` is None if no broker answered."""
    if status is None:
        if is_locked(home):
            advice = f"Unless it is just starting, read {home.log}, end its process and run `agent-bridge start`."
            return failed("broker", f"A broker holds {home.path} but does not answer.", advice)
        advice = "Run `agent-bridge start`, and `agent-bridge service install` to start it at each login."
        return failed("broker", f"None is running for {home.path}.", advice)
    problems = list(status["problems"])
    if status["version"] != __version__:
        problems.append(
            f"It is version {status['version']}, but this command is {__version__}. Run `agent-bridge restart`."
        )
    if problems:
        return failed("broker", *problems)
    return passed("broker", f"Running for {home.path} (version {status['version']}, pid {status['pid']}).")


def check_config(home: Home, saved: NetworkSettings, facts: Document | None) -> Check:
    """`saved` is what the file says, and `facts` has what the broker last loaded."""
    problems = []
    if facts and (changed := [key for key, value in unstructure(saved).items() if facts["config"].get(key) != value]):
        problems.append(f"The broker has not loaded the new {', '.join(changed)}. Run `agent-bridge configure`.")
    for root in saved.fetch_roots:
        if not os.path.isdir(root):
            problems.append(f"The fetch root {root} is not a folder. Create it, or take it out of {home.config}.")
        elif not any(map((real := Path(root).resolve()).is_relative_to, saved.fetch_roots)):
            problems.append(f"The fetch root {root} passes through a link, which fetches refuse. Use {real}.")
    if problems:
        return failed("config", *problems)
    return passed("config", f"{home.config} is valid." if home.config.exists() else "None yet; the defaults apply.")
