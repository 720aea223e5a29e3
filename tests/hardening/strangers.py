"""Floods from those who hold no key or token. Each takes a `Siege` and a scale, and says how much it sent."""

import contextlib
import socket

from agentbridge import limits
from agentbridge.wire import announcement
from tests.support.stranger import new_id

CROWD = 400
# Promises a 16 KiB record that starts a 64 KiB ClientHello.
TLS_OPENING = b"\x16\x03\x01\x40\x00\x01\x00\xff\xff\x03\x03"


def idle_sockets(siege, scale):
    return _crowd(siege, siege.connect, b"", scale)


def trickling_sockets(siege, scale):
    return _crowd(siege, siege.connect, TLS_OPENING + bytes(8), scale)


def endless_line_before_tls(siege, scale):
    return _endless_lines(siege.connect, scale)


def local_sockets_without_the_token(siege, scale):
    return _crowd(siege, siege.connect_locally, b'{"challenge":"x"}\n{"proof":"', scale)


def local_endless_line(siege, scale):
    return _endless_lines(siege.connect_locally, scale)


def datagrams(siege, scale):
    """Only for a siege inside a namespace, where nobody else can be listening on that port."""
    junk = [b"", b"[" * 1024, b"\xff" * 60_000, b'{"service":"agent-bridge"}']
    count = 20_000 * scale
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        for number in range(count // 5):
            forged = announcement.encode(id=new_id(), name=f"pc-{number}", fingerprint="0" * 64, port=1)
            for datagram in [forged, *junk]:
                sender.sendto(datagram, ("127.0.0.1", limits.DISCOVERY_PORT))
    assert 0 < len(siege.desk.call("network")["discovered"]) <= announcement.MOST_REMEMBERED
    return f"{count:,} datagrams"


def _crowd(siege, connect, trickled, scale):
    waves = 1 + scale // 10
    for _ in range(waves):
        with contextlib.ExitStack() as stack:
            crowd = [stack.enter_context(connect()) for _ in range(CROWD)]
            for byte in trickled:
                for connection in crowd:
                    with contextlib.suppress(ConnectionError):
                        connection.send(bytes([byte]))
            # Those with a key or the token still get in.
            with siege.dial():
                assert siege.desk.call("status")["running"]
    return f"{waves} x {CROWD} sockets"


def _endless_lines(connect, scale):
    for _ in range(10 * scale):
        with connect() as connection, contextlib.suppress(ConnectionError):
            for _ in range(64):
                connection.sendall(b"a" * limits.MIB)
            raise AssertionError("the broker took 64 MiB from a stranger")
    return f"{10 * scale} lines, each cut off"


FLOODS = [idle_sockets, trickling_sockets, endless_line_before_tls, local_sockets_without_the_token, local_endless_line]
