"""The links that are up, and who wants to hear about them. Mail and transfers plug in here."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from twisted.internet.defer import Deferred, DeferredList

from agentbridge import limits
from agentbridge.errors import BridgeError, NoAnswer, Refusal
from agentbridge.network.health import HealthBook
from agentbridge.network.link import Handler, Link
from agentbridge.network.psk import TlsSession
from agentbridge.runtime import Runtime
from agentbridge.wire import records, refusals
from agentbridge.wire.features import as_capability
from agentbridge.wire.framing import Frame
from agentbridge.wire.records import Hello, Identity, Request
from agentbridge.wire.schema import Document, clip, structure

CAPABILITIES = (records.STREAM, records.STREAM_WINDOW, records.RECIPIENT_RECEIPTS, records.ADMISSION, records.MAIL)


class Switchboard:
    def __init__(self, runtime: Runtime, health: HealthBook) -> None:
        # By instance id.
        self.links: dict[str, Link] = {}
        self.handlers: dict[str, Handler] = {}
        self.on_up: list[Callable[[Link], object]] = []
        self.on_down: list[Callable[[Link], object]] = []
        self.snapshot: Callable[[], list[Document]] = list
        self.bulk = True
        # Each part adds those that it implements, before the first link.
        self.features: list[str] = []
        self._runtime = runtime
        self._health = health
        self._connections: set[Link] = set()
        # Closed, but for the transport that still carries a farewell.
        self._parting: dict[Link, Any] = {}

    def answer[R: Request](
        self, record_type: str, kind: type[R], answer: Callable[[Link, R], Awaitable[Document]]
    ) -> None:
        """Register for a request that takes a `result`. Only the text of a `Refusal` crosses the link."""

        async def respond(link: Link, request: R) -> None:
            try:
                fields = await answer(link, request)
            except Refusal as refusal:
                fields = {"error": clip(str(refusal), 4096)}
            except BridgeError:
                fields = {"error": refusals.CANNOT_STORE}
            link.send({"type": "result", "rid": request.rid, **fields})

        def handle(link: Link, frame: Frame) -> Coroutine[Deferred[Any], Any, None]:
            return respond(link, structure(frame.record, kind))

        self.handlers[record_type] = handle

    def new_link(self, session: TlsSession) -> Link:
        link = Link(session, self._runtime.clock)
        self._connections.add(link)
        link.on_closed.append(self._connections.discard)
        return link

    def greet(self, link: Link, own: Identity) -> None:
        bulk = [records.BULK] if self.bulk else []
        link.greet(own, [*CAPABILITIES, *bulk, as_capability(self.features)], self.snapshot())

    def bring_up(self, link: Link, hello: Hello) -> None:
        """Open `link`, in place of any other to the same PC."""
        if link.ended:
            raise NoAnswer(link.ended)
        self.drop(hello.id, "a new link replaced it")
        link.open(hello, self.handlers, self._went_up)

    def drop(self, id: str, reason: str) -> None:
        if link := self.links.get(id):
            link.close(reason)

    def part(self, link: Link, farewell: Document, reason: str) -> None:
        """Drop `link` now, and give the other PC a few seconds to read `farewell` and hang up."""
        link.send(farewell)
        if link.ended:
            return
        self._parting[link] = transport = link.detach()
        timer = self._runtime.clock.callLater(limits.RESULT_SECONDS, transport.abortConnection)

        def gone(_: None) -> None:
            del self._parting[link]
            if timer.active():
                timer.cancel()

        link.disconnected.addCallback(gone)
        link.close(reason)

    def is_own_dial(self, incoming: Link) -> bool:
        """Whether this broker is at both ends, whatever names, addresses or forwarding lie between."""
        return any(incoming.is_other_end_of(link) for link in self._connections if link.key is None)

    async def drop_all(self, reason: str) -> None:
        connected = [link.disconnected for link in self._connections if link.transport is not None]
        for link, transport in self._parting.items():
            connected.append(link.disconnected)
            transport.abortConnection()
        for link in list(self._connections):
            link.close(reason)
        await DeferredList(connected)

    def tick(self) -> None:
        for link in list(self.links.values()):
            self._health.still_connected(link.pc)
            link.tick()

    def _went_up(self, link: Link) -> None:
        self.links[link.pc.id] = link
        link.on_closed.append(self._went_down)
        self._health.connected(link.pc)
        for notify in self.on_up:
            notify(link)

    def _went_down(self, link: Link) -> None:
        del self.links[link.pc.id]
        self._health.disconnected(link.pc, f"The link ended: {link.ended}.")
        for notify in self.on_down:
            notify(link)
