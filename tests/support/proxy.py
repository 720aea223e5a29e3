"""A loopback TCP proxy that stands for a bad or hostile network. It runs on threads, so it needs no reactor.

`UP` is from whoever dials the proxy to its target, and `DOWN` is back.
"""

import contextlib
import select
import selectors
import socket
import threading

from tests.support.means import ON_WINDOWS

UP, DOWN = "up", "down"

_READ_BYTES = 256 * 1024
_POLL_SECONDS = 0.02


class Proxy:
    """`case` is anything with `addCleanup`. With `record`, every byte that is passed on is kept."""

    def __init__(self, case, target_port, *, record=False):
        self.target_port = target_port
        self.record = record
        # While false, new connections are dropped as they come.
        self.accepting = True
        # Called on a proxy thread with (connection, direction, data). Returns the bytes to pass on.
        self.alter = None
        self.connections = []
        self._stalled = set()
        self._budgets = {}
        self._changed = threading.Condition()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=128)
        self.port = self._listener.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self._closing, self._close_signal = socket.socketpair()
        self._thread = _started(self._accept)
        case.addCleanup(self.close)

    def passed(self, direction=UP):
        """How many bytes have gone that way, over all connections."""
        return sum(connection.passed[direction] for connection in self.connections)

    def traffic(self):
        """All that was recorded, each stream in one piece."""
        return b"".join(bytes(stream) for each in self.connections for stream in each.recorded.values())

    def cut(self):
        """End the open connections. What the proxy was holding back is lost."""
        for connection in list(self.connections):
            connection.cut()

    def cut_after(self, count, direction=UP, *, stay_down=False):
        """Cut once `count` more bytes have gone that way. With `stay_down`, stop `accepting` at that moment too."""
        with self._changed:
            self._budgets[direction] = count, stay_down

    def stall(self, *directions):
        """Pass nothing on, not even the end of a stream, until `resume`. Both ways, unless told which."""
        with self._changed:
            self._stalled.update(directions or (UP, DOWN))

    def resume(self):
        with self._changed:
            self._stalled.clear()
            self._changed.notify_all()

    def replay(self, data):
        """Write `data` to the target on a connection of its own. Blocks until the target hangs up on it."""
        with socket.create_connection(("127.0.0.1", self.target_port)) as target, contextlib.suppress(OSError):
            target.sendall(data)
            while target.recv(_READ_BYTES):
                pass

    def close(self):
        """May be called early, to leave nothing listening."""
        self._close_signal.close()
        self._thread.join()
        self.cut()
        for connection in self.connections:
            connection.thread.join()

    def _accept(self):
        with self._listener, self._closing, selectors.DefaultSelector() as selector:
            selector.register(self._listener, selectors.EVENT_READ)
            selector.register(self._closing, selectors.EVENT_READ)
            while all(key.fileobj is self._listener for key, _ in selector.select()):
                with contextlib.suppress(OSError), contextlib.ExitStack() as unless_passed_on:
                    near = unless_passed_on.enter_context(self._listener.accept()[0])
                    if self.accepting:
                        far = socket.create_connection(("127.0.0.1", self.target_port))
                        unless_passed_on.pop_all()
                        connection = Connection(self, near, far)
                        self.connections.append(connection)
                        connection.thread.start()

    def _spend(self, direction, data):
        """The part of `data` that may pass, and whether the cut is then due."""
        with self._changed:
            if direction not in self._budgets:
                return data, False
            count, stay_down = self._budgets.pop(direction)
            if len(data) < count:
                self._budgets[direction] = count - len(data), stay_down
                return data, False
            self.accepting = self.accepting and not stay_down
            return data[:count], True


class Connection:
    def __init__(self, proxy, near, far):
        self.passed = {UP: 0, DOWN: 0}
        self.recorded = {UP: bytearray(), DOWN: bytearray()}
        self.ended = False
        self.thread = threading.Thread(target=self._run, daemon=True)
        self._proxy = proxy
        self._ends = {UP: (near, far), DOWN: (far, near)}
        self._frozen = False

    def inject(self, direction, data):
        """Put bytes into the stream that its writer did not write."""
        self._ends[direction][1].sendall(data)

    def freeze(self):
        """Stall this connection for good and leave later ones alone, as when a PC changes networks."""
        self._frozen = True

    def cut(self):
        with self._proxy._changed:
            self.ended = True
            self._proxy._changed.notify_all()
            for end in self._ends[UP]:
                with contextlib.suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)

    def _run(self):
        for pump in [_started(self._pump, UP), _started(self._pump, DOWN)]:
            pump.join()
        with self._proxy._changed:
            self.ended = True
            for end in self._ends[UP]:
                end.close()

    def _pump(self, direction):
        proxy, (source, sink) = self._proxy, self._ends[direction]
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while True:
            try:
                data = self._receive(source)
            except OSError:
                data = b""
            with proxy._changed:
                proxy._changed.wait_for(lambda: self.ended or not (self._frozen or direction in proxy._stalled))
            if self.ended or not data:
                break
            data, cut_is_due = proxy._spend(direction, proxy.alter(self, direction, data) if proxy.alter else data)
            self.passed[direction] += len(data)
            if proxy.record:
                self.recorded[direction] += data
            try:
                sink.sendall(data)
            except OSError:
                # The sink's last words may still be on their way back, and the other pump ends after them.
                return
            if cut_is_due:
                break
        self.cut()

    def _receive(self, source):
        """On Windows, shutting a socket down does not end a `recv` that waits on it."""
        while ON_WINDOWS and not select.select([source], [], [], _POLL_SECONDS)[0]:
            if self.ended:
                return b""
        return source.recv(_READ_BYTES)


def _started(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
