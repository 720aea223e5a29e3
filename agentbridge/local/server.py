"""Where local clients find the broker: a socket private to the account, named in a file with the token."""

import contextlib
import os
import secrets
import shutil
import socket
import sys
import tempfile
from typing import Any

import orjson
from twisted.internet.defer import DeferredList, maybeDeferred
from twisted.internet.error import CannotListenError
from twisted.internet.interfaces import IAddress
from twisted.internet.protocol import Factory
from twisted.internet.selectreactor import SelectReactor

from agentbridge.broker import Broker
from agentbridge.errors import BridgeError
from agentbridge.local.protocol import LocalProtocol
from agentbridge.system.files import replace_file
from agentbridge.system.sharing import remove_unless_held

# The shortest limit of any system that we run on.
_SOCKET_PATH_BYTES = 103
_BACKLOG = 512
# Most of the 4,096 descriptors that the service asks for.
_CONNECTIONS = 3072
# select, the only reactor for Windows, fails for good past 512 sockets, and links and the dashboard need some.
_CONNECTIONS_UNDER_SELECT = 336
# Kept for clients that have yet to prove themselves, so that one too many can be told why it is refused.
_DOORSTEP = 32
_FAREWELL_SECONDS = 1


class LocalServer(Factory):
    noisy = False

    def __init__(self, broker: Broker, *, over_tcp: bool = sys.platform == "win32") -> None:
        self._broker = broker
        self._over_tcp = over_tcp
        under_select = isinstance(broker.runtime.reactor, SelectReactor)
        self._most = _CONNECTIONS_UNDER_SELECT if under_select else _CONNECTIONS
        self._token = secrets.token_hex(32)
        self._connections: set[LocalProtocol] = set()
        self._greeted: set[LocalProtocol] = set()
        # Oldest first.
        self._ungreeted: dict[LocalProtocol, None] = {}
        self._port: Any = None
        self._socket_folder: str | None = None

    def buildProtocol(self, addr: IAddress | None) -> LocalProtocol:
        if len(self._greeted) + len(self._ungreeted) >= self._most:
            oldest = next(iter(self._ungreeted))
            del self._ungreeted[oldest]
            oldest.abort()
        connection = LocalProtocol(self._broker, self._token, self._has_room)
        self._ungreeted[connection] = None
        connection.greeted.addCallback(self._let_in, connection)
        self._connections.add(connection)
        connection.disconnected.addCallback(self._forget, connection)
        return connection

    async def start(self) -> None:
        home = self._broker.home
        try:
            endpoint = orjson.dumps({**self._listen(), "token": self._token})
            await self._broker.runtime.in_thread(replace_file, home.endpoint, endpoint, even_if_held=True)
        except (OSError, CannotListenError) as error:
            cause = error.socketError if isinstance(error, CannotListenError) else error
            advice = " Start the broker in no sandbox." if isinstance(cause, PermissionError) else ""
            raise BridgeError(f"Cannot open the local socket in {home.path}: {cause}.{advice}") from None

    async def stop(self) -> None:
        if self._port is None:
            return
        remove_unless_held(self._broker.home.endpoint)
        # Twisted removes the socket, and objects if the home has been deleted under us.
        with contextlib.suppress(FileNotFoundError):
            await maybeDeferred(self._port.stopListening)
        if self._socket_folder:
            shutil.rmtree(self._socket_folder, ignore_errors=True)
        closing = [connection.disconnected for connection in self._connections]
        for connection in list(self._connections):
            connection.close()
        # Answers are sent first, but a client that does not read cannot keep us.
        deadline = self._broker.runtime.reactor.callLater(_FAREWELL_SECONDS, self._abort_connections)
        await DeferredList(closing)
        if deadline.active():
            deadline.cancel()

    def _let_in(self, _: None, connection: LocalProtocol) -> None:
        self._ungreeted.pop(connection, None)
        self._greeted.add(connection)

    def _forget(self, _: None, connection: LocalProtocol) -> None:
        self._connections.remove(connection)
        self._greeted.remove(connection)

    def _has_room(self) -> bool:
        return len(self._greeted) < self._most - _DOORSTEP

    def _abort_connections(self) -> None:
        for connection in list(self._connections):
            connection.abort()

    def _listen(self) -> dict[str, object]:
        reactor = self._broker.runtime.reactor
        if sys.platform == "win32" or self._over_tcp:
            self._port = reactor.listenTCP(0, self, _BACKLOG, interface="127.0.0.1")
            return {"family": socket.AF_INET, "address": ["127.0.0.1", self._port.getHost().port]}
        path = str(self._broker.home.socket)
        if len(os.fsencode(path)) > _SOCKET_PATH_BYTES:
            self._socket_folder = tempfile.mkdtemp(prefix="agentbridge-", dir="/tmp")
            path = os.path.join(self._socket_folder, "socket")
        # We hold the home's lock, so a socket that is there was left by a crash.
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        self._port = reactor.listenUNIX(path, self, _BACKLOG, mode=0o600)
        return {"family": socket.AF_UNIX, "address": path}
