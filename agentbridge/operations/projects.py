"""The broker's one part in projects: telling a sender which earlier sends it can build on."""

from typing import Annotated

import attrs

from agentbridge.errors import Refusal
from agentbridge.home import Home
from agentbridge.network.link import Link
from agentbridge.network.switchboard import Switchboard
from agentbridge.operations import operation
from agentbridge.peers.addressing import Directory
from agentbridge.projects.holdings import held_sends
from agentbridge.runtime import Runtime
from agentbridge.wire.records import Request
from agentbridge.wire.schema import Document, Items, Token, Uuid

FEATURE = "projects"

# A link that has died unnoticed must not hold up a send that could queue.
_ANSWER_SECONDS = 5

TransferIds = Annotated[list[Uuid], Items(0, 16)]


@attrs.frozen
class Question(Request):
    project: Token
    transfers: TransferIds


class ProjectOperations:
    def __init__(self, home: Home, directory: Directory, switchboard: Switchboard, runtime: Runtime) -> None:
        self._home = home
        self._directory = directory
        self._switchboard = switchboard
        self._runtime = runtime
        switchboard.features.append(FEATURE)
        switchboard.answer("held-sends", Question, self._on_question)

    @operation
    async def held_sends(self, to: str, project: Token, transfers: TransferIds) -> Document:
        """`{pc, held?, outdated?}`: what the PC of `to` has of a project, stored or in those transfers' folders.

        `pc` is empty for this PC, and `held` is missing if the other is away, or is too `outdated` to be asked.
        """
        pc = self._directory.resolve(to).pc
        if pc is None:
            return {"pc": "", **await self._held(project, transfers)}
        link = self._switchboard.links.get(pc.id)
        answer: Document = {"pc": pc.name}
        if link is None:
            return answer
        if not link.speaks(FEATURE):
            return {**answer, "outdated": True}
        try:
            question = {"type": "held-sends", "project": project, "transfers": transfers}
            return {**answer, "held": (await link.request(question, _ANSWER_SECONDS)).held or []}
        except Refusal:
            return answer

    async def _on_question(self, link: Link, question: Question) -> Document:
        return await self._held(question.project, question.transfers)

    async def _held(self, project: str, transfers: list[str]) -> Document:
        return {"held": await self._runtime.in_thread(held_sends, self._home, project, transfers)}
