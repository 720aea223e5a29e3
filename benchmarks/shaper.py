"""A TCP proxy that behaves like a link: `python -m benchmarks.shaper LISTEN_PORT TARGET_PORT BYTES_A_SECOND ROUND_TRIP`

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

READY = "Listening."

# Bytes move in steps of this long, so a fast link costs no more wake-ups than a slow one.
_STEP_SECONDS = 0.002
_PACKET_BYTES = 1460
# A router usually buffers one round trip. With less than this, the link would idle whenever the proxy waits for a core.
_LEAST_BUFFER_SECONDS = 0.010
# Left to itself, the kernel would put megabytes of buffer in front of ours.
_LEAST_SOCKET_BUFFER_BYTES = 64 * 1024
# Far more than the link holds, so this stops a sender only when its receiver has stopped reading.
_UNDELIVERED_READS = 256

_Flight = queue.Queue[tuple[float, bytes]]


class _Wire:
    """One direction of the link, which all connections share."""

    def __init__(self, bytes_per_second: float, round_trip: float) -> None:
        self.step_bytes = max(_PACKET_BYTES, int(bytes_per_second * _STEP_SECONDS))
        self._bytes_per_second = bytes_per_second
        self._round_trip = round_trip
        self._free_at = 0.0
        self._lock = threading.Lock()

    def await_room(self) -> None:
        _sleep_until(self._free_at - max(self._round_trip, _LEAST_BUFFER_SECONDS))

    def book(self, size: int) -> float:
        """When the last of `size` more bytes will reach the far end."""
        with self._lock:
            self._free_at = max(self._free_at, time.monotonic()) + size / self._bytes_per_second
            return self._free_at + self._round_trip / 2


def serve(listen_port: int, target_port: int, bytes_per_second: float, round_trip: float) -> None:
    outward, homeward = _Wire(bytes_per_second, round_trip), _Wire(bytes_per_second, round_trip)
    with _socket(outward) as listener:
        listener.bind((LOOPBACK, listen_port))
        listener.listen()
        print(READY, flush=True)
        while True:
            near, far = listener.accept()[0], _socket(homeward)
            if far.connect_ex((LOOPBACK, target_port)):
                near.close()
                far.close()
                continue
            for source, wire, sink in ((near, outward, far), (far, homeward, near)):
                flight = _Flight(_UNDELIVERED_READS)
                threading.Thread(target=_take, args=(source, wire, flight), daemon=True).start()
                threading.Thread(target=_deliver, args=(flight, sink), daemon=True).start()


def _socket(wire: _Wire) -> socket.socket:
    made = socket.socket()
    made.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, max(_LEAST_SOCKET_BUFFER_BYTES, 2 * wire.step_bytes))
    made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return made


def _take(source: socket.socket, wire: _Wire, flight: _Flight) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(wire.step_bytes):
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
    serve(*map(int, sys.argv[1:3]), *map(float, sys.argv[3:]))
