"""Asking another PC what may be fetched from it, and being asked."""

from twisted.internet.defer import DeferredSemaphore

from agentbridge import limits
from agentbridge.errors import BridgeError, InvalidInput, Refusal
from agentbridge.home import Home
from agentbridge.network.service import NetworkService
from agentbridge.peers.addressing import Directory
from agentbridge.peers.advertising import Roster
from agentbridge.peers.sessions import Session
from agentbridge.runtime import Runtime
from agentbridge.transfer.dialects.channel import Call, Channel, RemoteRefusal, Reply
from agentbridge.transfer.faults import reported_by
from agentbridge.transfer.sources import browse
from agentbridge.transfer.sources.selection import Selection
from agentbridge.wire import listing, refusals
from agentbridge.wire.ids import new_id
from agentbridge.wire.listing import ListPage, ListRequest
from agentbridge.wire.schema import Document, clip, unstructure

# The other threads stay free for transfers.
_SEARCHES_AT_ONCE = 2


class Listings:
    def __init__(
        self,
        home: Home,
        network: NetworkService,
        directory: Directory,
        roster: Roster,
        channel: Channel,
        runtime: Runtime,
    ) -> None:
        self._home = home
        self._network = network
        self._directory = directory
        self._roster = roster
        self._channel = channel
        self._runtime = runtime
        self._searches = DeferredSemaphore(_SEARCHES_AT_ONCE)
        network.switchboard.features.append(listing.FEATURE)
        channel.serve(listing.OP, ListRequest, self._on_list, listing.FEATURE)

    async def ask(
        self, caller: Session, source: str, path: str | None, after: str | None, limit: int | None
    ) -> Document:
        target = self._directory.resolve(source)
        if target.pc is None:
            raise InvalidInput(f"{target} is on this PC, so its files can be listed where they are.")
        if any(
            text and clip(text, most) != text for text, most in [(path, limits.PATH_UNITS), (after, listing.PATH_UNITS)]
        ):
            raise InvalidInput("That path is too long, or not valid Unicode. List a folder that holds it.")
        self._directory.require_public(caller)
        link = self._network.link_to(target.pc)
        if not link.speaks(listing.FEATURE):
            raise BridgeError(f"The broker on {link.pc.name} cannot list files. Ask a peer there for the paths.")
        most = min(limit or listing.PAGE_ENTRIES, listing.PAGE_ENTRIES)
        request = unstructure(ListRequest(caller.sender, target.name, path or None, after or None, most))
        try:
            with self._roster.pinned(link, caller.sender):
                answered = await self._channel.request(link, new_id(), listing.OP, request, answer=ListPage)
        except Refusal as refusal:
            if str(refusal) == refusals.SOURCE_OFFLINE:
                raise BridgeError(f"{target} is not online. {self._directory.who_is_online(target.pc)}") from None
            if isinstance(refusal, RemoteRefusal):
                raise BridgeError(reported_by(str(target), str(refusal)).local) from None
            raise BridgeError(f"{link.pc.name} did not answer: {refusal}. Try again.") from None
        return unstructure(answered.data)

    async def _on_list(self, call: Call, request: ListRequest) -> Reply:
        call.link.require_advertised(request.from_)
        async with self._searches:
            source, settings = self._directory.reachable(request.source), self._network.settings
            if source is None or call.link.ended:
                raise Refusal(refusals.SOURCE_OFFLINE)
            if not settings.fetch_roots:
                raise Refusal(refusals.FETCH_FORBIDDEN)
            selection = Selection.fetched([request.path] if request.path else [], source.cwd, settings)
            selection.require_within(settings.fetch_roots)
            page = await self._runtime.in_thread(browse.page, selection, self._home, request.after, request.limit)
        return Reply(unstructure(page))
