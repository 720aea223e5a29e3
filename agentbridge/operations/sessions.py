"""Sessions coming and going, and being told of their mail."""

from typing import Annotated

import attrs

from agentbridge.errors import NotFound
from agentbridge.mail.service import MailService
from agentbridge.operations import operation
from agentbridge.peers.sessions import Session
from agentbridge.wire.records import Activity, Agent
from agentbridge.wire.schema import Document, Label, Text


class SessionOperations:
    def __init__(self, mail: MailService) -> None:
        self._mail = mail
        self._waker = mail.waker

    async def join(
        self,
        cwd: Annotated[str, Text(1, 4096)],
        pid: int,
        name: str | None = None,
        agent: Agent = "other",
        job_of: Label | None = None,
        agent_pid: int | None = None,
        session_id: Label | None = None,
        parent_id: Label | None = None,
    ) -> Session:
        """Bring a session online until `leave`. If `name` is in use, the session gets a numbered one.

        A subagent gives its parent's session id. It is no peer: it gets a copy of the parent, to act in its name.
        """
        if parent_id:
            if parent := self._waker.find(agent, None, parent_id):
                return attrs.evolve(parent)
            raise NotFound("A subagent acts for its main agent, which is not online. Leave this to the main agent.")
        return await self._mail.join(
            name, agent=agent, cwd=cwd, pid=pid, job_of=job_of, agent_pid=agent_pid, session_id=session_id
        )

    def leave(self, session: Session) -> None:
        if self._mail.presence.sessions.get(session.name) is session:
            self._mail.leave(session)

    @operation
    async def peers(self) -> Document:
        """Each is `{name, id, agent, cwd, wakeAvailable, host?, activity?, jobParent?}`."""
        return {"peers": self._mail.directory.peers()}

    @operation
    async def describe(
        self,
        caller: Session,
        session_id: Label | None = None,
        wake_available: bool | None = None,
        activity: Activity | None = None,
    ) -> Document:
        """Record what a session has learnt about itself since it joined."""
        self._waker.describe(caller, session_id, wake_available, activity)
        return {}

    @operation
    async def await_wake(self, caller: Session, wait: float) -> Document:
        """`{unread}` as soon as the session is due to be woken, or `{unread: 0}` after `wait` seconds."""
        return {"unread": await self._waker.await_wake(caller, wait)}

    @operation
    async def hook(
        self, agent: Agent, activity: Activity, agent_pid: int | None = None, session_id: Label | None = None
    ) -> Document:
        """For a hook, which is not the session itself: `{unread}`, which is 0 unless some of that mail is news."""
        session = self._waker.find(agent, agent_pid, session_id)
        return {"unread": await self._waker.offer(session, activity, session_id) if session else 0}

    @operation
    async def announced(self, agent: Agent, agent_pid: int | None = None, session_id: Label | None = None) -> Document:
        """A hook has passed on what `hook` gave it."""
        if session := self._waker.find(agent, agent_pid, session_id):
            self._waker.announced(session)
        return {}

    @operation
    async def interrupted(
        self, agent: Agent, agent_pid: int | None = None, session_id: Label | None = None
    ) -> Document:
        """A hook says that its session's turn has ended without finishing."""
        if session := self._waker.find(agent, agent_pid, session_id):
            # Codex then holds its queue until the person writes again.
            self._waker.interrupted(session, pauses=agent == "codex")
        return {}

    @operation
    async def approval(
        self, agent: Agent, awaited: bool, agent_pid: int | None = None, session_id: Label | None = None
    ) -> Document:
        """A hook says that its session has begun, or ceased, to wait for the person's approval."""
        if session := self._waker.find(agent, agent_pid, session_id):
            self._waker.describe(session, awaits_approval=awaited)
        return {}
