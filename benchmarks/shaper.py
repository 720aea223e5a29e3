"""A TCP proxy that behaves like a slow, long link: `python -m benchmarks.shaper LISTEN_PORT TARGET_PORT`.

In each direction bytes wait in a bounded buffer, leave it at the link's rate, and arrive half a round trip later.
A full buffer stops reading where a router would drop, so nothing is lost and TCP has no slow start to climb.
"""

import contextlib
import queue
import socket
import sys
import threading
import time

from benchmarks.processes import LOOPBACK

BYTES_PER_SECOND = 100e6 / 8
ROUND_TRIP_SECONDS = 0.030
READY = "Listening."

# The usual size for a router's buffer: what the link carries in one round trip.
_BUFFER_SECONDS = ROUND_TRIP_SECONDS
_READ_BYTES = 16 * 1024
# Left to itself, the kernel would put megabytes of buffer in front of ours.
_SOCKET_BUFFER_BYTES = 64 * 1024
# Far more than the link holds, so this stops a sender only when its receiver has stopped reading.
_UNDELIVERED_READS = 256

_Flight = queue.Queue[tuple[float, bytes]]


class _Wire:
    """One direction of the link, which all connections share."""

    def __init__(self) -> None:
        self._free_at = 0.0
        self._lock = threading.Lock()

    def await_room(self) -> None:
        _sleep_until(self._free_at - _BUFFER_SECONDS)

    def book(self, size: int) -> float:
        """When the last of `size` more bytes will reach the far end."""
        with self._lock:
            self._free_at = max(self._free_at, time.monotonic()) + size / BYTES_PER_SECOND
            return self._free_at + ROUND_TRIP_SECONDS / 2


def serve(listen_port: int, target_port: int) -> None:
    outward, homeward = _Wire(), _Wire()
    with _socket() as listener:
        listener.bind((LOOPBACK, listen_port))
        listener.listen()
        print(READY, flush=True)
        while True:
            near, far = listener.accept()[0], _socket()
            if far.connect_ex((LOOPBACK, target_port)):
                near.close()
                far.close()
                continue
            for source, wire, sink in ((near, outward, far), (far, homeward, near)):
                flight = _Flight(_UNDELIVERED_READS)
                threading.Thread(target=_take, args=(source, wire, flight), daemon=True).start()
                threading.Thread(target=_deliver, args=(flight, sink), daemon=True).start()


def _socket() -> socket.socket:
    made = socket.socket()
    made.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _SOCKET_BUFFER_BYTES)
    made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return made


def _take(source: socket.socket, wire: _Wire, flight: _Flight) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(_READ_BYTES):
            flight.put((wire.book(len(data)), data))
            wire.await_room()
    flight.put((wire.book(0), b""))


def _deliver(flight: _Flight, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while True:
            due, data = flight.get()
            _sleep_until(due)
            if not data:
                sink.shutdown(socket.SHUT_WR)
                return
            sink.sendall(data)


def _sleep_until(moment: float) -> None:
    if (seconds := moment - time.monotonic()) > 0:
        time.sleep(seconds)


if __name__ == "__main__":
    serve(*map(int, sys.argv[1:]))
