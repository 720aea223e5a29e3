"""The dashboard's listener."""

from functools import cached_property
from typing import Any

from twisted.internet.defer import Deferred, gatherResults
from twisted.internet.error import CannotListenError
from twisted.internet.interfaces import IAddress
from twisted.internet.protocol import Factory
from twisted.internet.tcp import Port
from twisted.protocols.policies import ProtocolWrapper, WrappingFactory

from agentbridge.broker import Broker
from agentbridge.config import DEFAULT_DASHBOARD_PORT
from agentbridge.dashboard.credentials import Credentials
from agentbridge.errors import BridgeError

LOOPBACK = "127.0.0.1"
# A browser opens six. On Windows the whole broker fails once it has 512 sockets.
CONNECTIONS = 64


class Dashboard:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._credentials = Credentials()
        self._connections = _Connections(_SiteOnDemand(broker, self._credentials))
        self._listener: Port | None = None

    def start(self) -> str:
        """Listen, and return the sign-in URL. It holds secrets, so it must stay out of the log."""
        self._listener = self._listen(self._broker.settings.config.dashboard_port)
        return self._credentials.sign_in_url(f"http://{LOOPBACK}:{self._listener.getHost().port}")

    async def stop(self) -> None:
        listener, self._listener = self._listener, None
        if listener:
            await listener.stopListening()
        await self._connections.close()

    def _listen(self, port: int) -> Port:
        try:
            listener: Port = self._broker.runtime.reactor.listenTCP(port, self._connections, interface=LOOPBACK)
        except CannotListenError as error:
            if port == DEFAULT_DASHBOARD_PORT:
                return self._listen(0)
            raise BridgeError(
                f"The dashboard cannot listen on port {port}: {error.socketError.strerror}. "
                f"Change dashboardPort in {self._broker.home.config} (0 picks any), then restart the broker."
            ) from None
        return listener


class _SiteOnDemand(Factory):
    """Most brokers never see a browser, and Klein with twisted.web costs 7 MiB and 0.15 s to import."""

    noisy = False

    def __init__(self, broker: Broker, credentials: Credentials) -> None:
        self._broker = broker
        self._credentials = credentials

    @cached_property
    def _site(self) -> Factory[Any]:
        from agentbridge.dashboard.site import DashboardSite

        return DashboardSite(self._broker, self._credentials)

    def buildProtocol(self, addr: IAddress | None) -> Any:
        return self._site.buildProtocol(addr)


class _Connections(WrappingFactory):
    """Browsers keep connections open, and those outlive the listener unless somebody closes them."""

    noisy = False

    def __init__(self, site: Factory) -> None:
        super().__init__(site)  # type: ignore[no-untyped-call]
        self._closed: dict[ProtocolWrapper, Deferred[None]] = {}

    def logPrefix(self) -> str:
        return "Dashboard"

    def registerProtocol(self, p: ProtocolWrapper) -> None:
        self._closed[p] = Deferred()
        for oldest in list(self._closed)[:-CONNECTIONS]:
            oldest.abortConnection()

    def unregisterProtocol(self, p: ProtocolWrapper) -> None:
        self._closed.pop(p).callback(None)

    async def close(self) -> None:
        all_closed = gatherResults(list(self._closed.values()))
        for connection in list(self._closed):
            connection.abortConnection()
        await all_closed
