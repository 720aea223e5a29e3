"""`python -m agentbridge.agents.hook AGENT HOME`: what a client runs between an agent's steps.

It reads the event from stdin, tells the broker whether the agent is busy, and announces new mail on stdout.
It runs after every tool call, so it imports as little as it can, and whatever goes wrong it is silent.
"""

import contextlib
import json
import os
import sys

from agentbridge.agents.notice import notice
from agentbridge.client import Client, Document

_PATIENCE_SECONDS = 1


def respond(agent: str, home: str, event: Document) -> Document | None:
    # A subagent would take the news, and its parent would never hear it.
    if event.get("agent_id"):
        return None
    name = event["hook_event_name"]
    with Client(home, timeout=_PATIENCE_SECONDS) as client:
        answer = client.call(
            "hook",
            agent=agent,
            activity="idle" if name == "Stop" else "busy",
            session_id=event.get("session_id"),
            # Claude Code's session id changes at /clear, while its process and our server live on.
            agent_pid=int(os.environ["CLAUDE_PID"]) if agent == "claude" and "CLAUDE_PID" in os.environ else None,
        )
    if not answer["unread"]:
        return None
    text = notice(answer["unread"])
    if name == "Stop":
        return {"decision": "block", "reason": text}
    return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": text}}


def main() -> None:
    with contextlib.suppress(Exception):
        agent, home = sys.argv[1:]
        if output := respond(agent, home, json.loads(sys.stdin.buffer.read())):
            os.write(sys.stdout.fileno(), json.dumps(output).encode())


if __name__ == "__main__":
    main()
    # Tidying up the interpreter would take longer than the work did.
    os._exit(0)
