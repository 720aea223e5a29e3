"""TLS 1.3 with a pre-shared key. pyOpenSSL has no public way to it, so every private name that we use is here."""

import secrets
from collections.abc import Callable, Iterator
from typing import Any

from cryptography.hazmat.bindings.openssl.binding import Binding
from OpenSSL import SSL

from agentbridge import limits
from agentbridge.errors import BridgeError
from agentbridge.wire.codes import digest_of

_binding = Binding()
_ffi: Any = _binding.ffi
_lib: Any = _binding.lib
_NEEDED = (
    "SSL_CTX_set_psk_server_callback",
    "SSL_CTX_set_psk_client_callback",
    "SSL_session_reused",
    "SSL_get_client_random",
)
_NEEDED_OF_CONNECTION = ("_ssl", "_from_ssl", "_raise_ssl_error")

# Shared by all connections, since they run on one thread and are done with its content before they return.
_PLAINTEXT_BYTES = 128 * limits.KIB
_CIPHERTEXT_BYTES = limits.MIB + 128 * limits.KIB
_plaintext = _ffi.new("char[]", _PLAINTEXT_BYTES)
_ciphertext = _ffi.new("char[]", _CIPHERTEXT_BYTES)


def require_support() -> None:
    context = _new_context()
    needed = [(_lib, _NEEDED), (context, ["_context"]), (SSL.Connection(context), _NEEDED_OF_CONNECTION)]
    if not all(hasattr(owner, name) for owner, names in needed for name in names):
        raise BridgeError("The installed pyOpenSSL and cryptography lack TLS-PSK. Reinstall agent-bridge.")


class TlsSession:
    """One end of one TLS connection, in memory. It has its own context, so its callback knows whose key it is."""

    def __init__(self, context: SSL.Context, callback: object) -> None:
        # OpenSSL calls this for as long as the context lives, and cffi would free it.
        context.set_app_data(callback)
        self.tls = SSL.Connection(context)
        self._offered: list[str] = []
        # At the acceptor: the identity that the other end gave, once it has.
        self.asked_for: list[str] = []

    @classmethod
    def initiator(cls, key: str) -> TlsSession:
        def offer(_ssl: Any, _hint: Any, identity: Any, _identity_room: int, psk: Any, _psk_room: int) -> int:
            name = digest_of(key).encode() + b"\0"
            _ffi.memmove(identity, name, len(name))
            return _fill(psk, bytes.fromhex(key))

        context = _new_context()
        # Left alone, a client finishes the handshake with any server that shows a certificate. We trust none.
        context.set_verify(SSL.VERIFY_PEER)
        callback = _ffi.callback("unsigned int(SSL*, char*, char*, unsigned int, unsigned char*, unsigned int)", offer)
        _lib.SSL_CTX_set_psk_client_callback(context._context, callback)
        session = cls(context, callback)
        session._offered.append(key)
        session.tls.set_connect_state()
        return session

    @classmethod
    def acceptor(cls, find_key: Callable[[str], str | None]) -> TlsSession:
        offered: list[str] = []
        asked_for: list[str] = []

        def look_up(_ssl: Any, identity: Any, psk: Any, _room: int) -> int:
            asked_for[:] = [_ffi.string(identity).decode("latin-1")]
            # A stranger gets a random key, so that an unknown identity looks like a wrong key.
            offered[:] = [find_key(asked_for[0]) or secrets.token_hex(32)]
            return _fill(psk, bytes.fromhex(offered[0]))

        context = _new_context()
        callback = _ffi.callback("unsigned int(SSL*, char*, unsigned char*, unsigned int)", look_up)
        _lib.SSL_CTX_set_psk_server_callback(context._context, callback)
        session = cls(context, callback)
        session._offered, session.asked_for = offered, asked_for
        session.tls.set_accept_state()
        return session

    def decrypt(self) -> memoryview:
        """Some of what has arrived, valid until the next call. pyOpenSSL's `recv` copies every 16 KiB twice."""
        read, connection, filled = _lib.SSL_read, self.tls._ssl, 0
        while filled < _PLAINTEXT_BYTES:
            count = read(connection, _plaintext + filled, _PLAINTEXT_BYTES - filled)
            if count <= 0:
                # A goodbye is met again by the next call, so what came before it is delivered first.
                cause = _lib.SSL_get_error(connection, count)
                if cause != _lib.SSL_ERROR_WANT_READ and not (filled and cause == _lib.SSL_ERROR_ZERO_RETURN):
                    self.tls._raise_ssl_error(connection, count)
                break
            filled += count
        return memoryview(_ffi.buffer(_plaintext, filled))

    def outgoing(self) -> Iterator[memoryview]:
        """What is ready for the socket, in parts that are each valid until the next."""
        while (count := _lib.BIO_read(self.tls._from_ssl, _ciphertext, _CIPHERTEXT_BYTES)) > 0:
            yield memoryview(_ffi.buffer(_ciphertext, count))

    def client_random(self) -> bytes:
        """Alike at the two ends of one connection. pyOpenSSL withholds it until the handshake has got far."""
        buffer = _ffi.new("unsigned char[]", 32)
        _lib.SSL_get_client_random(self.tls._ssl, buffer, len(buffer))
        return bytes(buffer)

    def proven_key(self) -> str | None:
        """Once the handshake has finished: the key that both ends hold, unless it finished some other way."""
        by_psk = _lib.SSL_session_reused(self.tls._ssl) and self.tls.get_peer_certificate() is None
        return self._offered[0] if by_psk and self._offered else None


def _new_context() -> SSL.Context:
    context = SSL.Context(SSL.TLS_METHOD)
    context.set_min_proto_version(SSL.TLS1_3_VERSION)
    context.set_tls13_ciphersuites(b"TLS_AES_128_GCM_SHA256")
    # A session ticket would let a revoked key back in, without our being asked for it.
    context.set_options(SSL.OP_NO_TICKET)
    context.set_session_cache_mode(SSL.SESS_CACHE_OFF)
    # One call then encrypts a whole frame, and not just its first 16 KiB.
    context.clear_mode(_lib.SSL_MODE_ENABLE_PARTIAL_WRITE)
    return context


def _fill(buffer: Any, key: bytes) -> int:
    _ffi.memmove(buffer, key, len(key))
    return len(key)
