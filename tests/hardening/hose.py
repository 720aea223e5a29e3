"""A paired PC's connection on a plain socket, for pouring records into a broker that is another process."""

import contextlib
import json
import select

from OpenSSL import SSL

from agentbridge.network.psk import TlsSession
from agentbridge.wire import framing
from tests.support.processes import PATIENCE_SECONDS
from tests.support.stranger import new_id

READ_BYTES = 2**18


def line(record):
    return json.dumps(record, ensure_ascii=False).encode() + b"\n"


class Hose:
    """Raises ConnectionError once the broker has hung up. While `deaf`, it reads nothing."""

    def __init__(self, connection, key):
        self.deaf = False
        self.answers = 0
        self._socket = connection
        self._session = TlsSession.initiator(key)
        self._tls = self._session.tls
        self._deframer = framing.Deframer()
        self._deframer.binary = True
        self._awaited = {}
        connection.setblocking(False)
        while True:
            try:
                self._tls.do_handshake()
                break
            except SSL.WantReadError:
                self._flush()
                self._wait()
        self._flush()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.close()

    def write(self, data):
        self._tls.sendall(data)
        self._flush()

    def ask(self, request):
        rid = new_id()
        self._awaited[rid] = None
        self.write(line({**request, "rid": rid}))
        while self._awaited[rid] is None:
            self._wait()
        return self._awaited.pop(rid)

    def await_answers(self, count):
        while self.answers < count:
            self._wait()

    def _flush(self):
        with contextlib.suppress(SSL.WantReadError):
            while unsent := memoryview(self._tls.bio_read(READ_BYTES)):
                while unsent:
                    if self._wait(to_write=True):
                        unsent = unsent[self._socket.send(unsent) :]

    def _wait(self, to_write=False):
        """Take in whatever has come, and return whether there is room to write."""
        watched = [self._socket]
        readable, writable, _ = select.select(watched * (not self.deaf), watched * to_write, [], 4 * PATIENCE_SECONDS)
        assert readable or writable, "the broker neither answers nor hangs up"
        if readable:
            if not (data := self._socket.recv(READ_BYTES)):
                raise ConnectionResetError
            self._tls.bio_write(data)
            if self._session.proven_key():
                self._decrypt()
        return bool(writable)

    def _decrypt(self):
        with contextlib.suppress(SSL.WantReadError):
            while True:
                self._deframer.feed(self._tls.recv(READ_BYTES))
        for record, _, _ in iter(self._deframer.next, None):
            self.answers += record["type"] == "result" or record.get("payload", {}).get("kind") == "response"
            if record.get("rid") in self._awaited:
                self._awaited[record["rid"]] = record
