"""`python -m agentbridge.agents.hook AGENT HOME`: what a client runs between an agent's steps.

It reads the event from stdin, tells the broker what the agent is doing, and announces new mail on stdout.
It runs after every tool call, so it imports as little as it can, and whatever goes wrong it is silent.
"""

import contextlib
import json
import os
import sys
import time

from agentbridge.agents.notice import notice
from agentbridge.client import Client, Document
from agentbridge.errors import NotRunning

_PATIENCE_SECONDS = 1
# For a broker that was too busy to hear of a turn's end. After this long it wakes a silent session anyway.
_LATE_SECONDS = 60
# Claude Code has no event for an interruption, but notifies once it has been idle for a minute.
_CUT_SHORT = ("Interrupt", "StopFailure", "Notification")


def respond(agent: str, home: str, event: Document) -> None:
    name = event["hook_event_name"]
    session = {
        "agent": agent,
        "session_id": event.get("session_id"),
        # Claude Code's session id changes at /clear, while its process and our server live on.
        "agent_pid": int(os.environ["CLAUDE_PID"]) if agent == "claude" and "CLAUDE_PID" in os.environ else None,
    }
    with Client(home, timeout=_LATE_SECONDS if name == "LateStop" else _PATIENCE_SECONDS) as client:
        if name == "LateStop":
            client.call("hook", activity="idle", **session)
        # A subagent would take the news, and its parent would never hear it.
        elif name in ("PermissionRequest", "PermissionReply") or event.get("agent_id"):
            client.call("approval", awaited=name == "PermissionRequest", **session)
        elif name in _CUT_SHORT:
            client.call("interrupted", **session)
        elif unread := client.call("hook", activity="idle" if name == "Stop" else "busy", **session)["unread"]:
            os.write(sys.stdout.fileno(), json.dumps(_announcement(name, notice(unread))).encode())
            client.call("announced", **session)


def _announcement(event: str, text: str) -> Document:
    if event == "Stop":
        return {"decision": "block", "reason": text}
    return {"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}}


def _report_late(event: Document) -> None:
    """From a process that the client does not wait for. Otherwise the broker would take the session for busy."""
    import subprocess

    command, nowhere = [sys.executable, *sys.orig_argv[1:]], subprocess.DEVNULL
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere, start_new_session=True)
    assert process.stdin
    with process.stdin as pipe:
        pipe.write(json.dumps(event).encode())


def main() -> None:
    with contextlib.suppress(Exception):
        agent, home = sys.argv[1:]
        event, started = json.loads(sys.stdin.buffer.read()), time.monotonic()
        try:
            respond(agent, home, event)
        except NotRunning:
            if event["hook_event_name"] == "Stop" and time.monotonic() - started >= _PATIENCE_SECONDS / 2:
                _report_late({"hook_event_name": "LateStop", "session_id": event.get("session_id")})


if __name__ == "__main__":
    main()
    # Tidying up the interpreter would take longer than the work did.
    os._exit(0)
