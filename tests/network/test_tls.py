"""What TLS must give us, and the two ways in which OpenSSL's defaults would take it back."""

import base64
import contextlib
import datetime
import os
import socket
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from OpenSSL import SSL
from twisted.trial.unittest import SynchronousTestCase

from agentbridge.network import psk
from agentbridge.network.psk import TlsSession
from agentbridge.wire import codes
from tests.support.brokers import BrokerCase
from tests.support.processes import PATIENCE_SECONDS
from tests.support.proxy import DOWN, UP, Proxy
from tests.support.stranger import Stranger

KEY = "c4" * 32


def self_signed():
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "localhost")])
    period = datetime.datetime(2020, 1, 1), datetime.datetime(2099, 1, 1)
    return key, x509.CertificateBuilder(name, name, key.public_key(), 1, *period).sign(key, hashes.SHA256())


def shake(client, server):
    """Run a handshake in memory, with whatever the server says after it."""
    for writer, reader in [(client, server), (server, client)] * 3:
        with contextlib.suppress(SSL.WantReadError):
            writer.recv(1)
        with contextlib.suppress(SSL.WantReadError):
            reader.bio_write(writer.bio_read(65536))


class SessionTests(SynchronousTestCase):
    def certificate_server(self):
        key, certificate = self_signed()
        context = SSL.Context(SSL.TLS_METHOD)
        context.use_privatekey(key)
        context.use_certificate(certificate)
        server = SSL.Connection(context)
        server.set_accept_state()
        return server

    def test_is_tls_13_with_one_suite_and_forward_secrecy(self):
        client, server = TlsSession.initiator(KEY), TlsSession.acceptor({codes.digest_of(KEY): KEY}.get)
        shake(client.tls, server.tls)
        self.assertEqual((client.proven_key(), server.proven_key()), (KEY, KEY))
        self.assertEqual(client.tls.get_protocol_version_name(), "TLSv1.3")
        self.assertEqual(client.tls.get_cipher_name(), "TLS_AES_128_GCM_SHA256")
        self.assertIn("25519", server.tls.get_group_name())

    def test_tls_12_is_refused(self):
        context = SSL.Context(SSL.TLS_METHOD)
        context.set_max_proto_version(SSL.TLS1_2_VERSION)
        older = SSL.Connection(context)
        older.set_connect_state()
        server = TlsSession.acceptor(lambda _: KEY)
        error = self.assertRaises(SSL.Error, shake, older, server.tls)
        self.assertIn("unsupported protocol", str(error))

    def test_an_unknown_key_fails_as_a_wrong_one_does(self):
        def failure(key_found):
            client, server = TlsSession.initiator(KEY), TlsSession.acceptor(lambda _: key_found)
            return str(self.assertRaises(SSL.Error, shake, client.tls, server.tls))

        self.assertEqual(failure(None), failure("00" * 32))

    def test_a_certificate_fails_the_handshake(self):
        client = TlsSession.initiator(KEY)
        error = self.assertRaises(SSL.Error, shake, client.tls, self.certificate_server())
        self.assertIn("certificate verify failed", str(error))

    def test_a_handshake_that_finished_by_certificate_proves_no_key(self):
        client = TlsSession.initiator(KEY)
        client.tls.set_verify(SSL.VERIFY_NONE)
        shake(client.tls, self.certificate_server())
        self.assertIsNotNone(client.tls.get_finished())
        self.assertIsNone(client.proven_key())

    def test_a_ticket_does_not_outlive_its_key(self):
        """Our context per connection and random key for strangers each hide the trap, so both are undone."""
        client, server = TlsSession.initiator(KEY), TlsSession.acceptor(lambda _: KEY)
        shake(client.tls, server.tls)
        self.assertEqual(server.proven_key(), KEY)
        knows_no_key = psk._ffi.callback("unsigned int(SSL*, char*, unsigned char*, unsigned int)", lambda *_: 0)
        psk._lib.SSL_CTX_set_psk_server_callback(server.tls.get_context()._context, knows_no_key)
        returning, listening = SSL.Connection(client.tls.get_context()), SSL.Connection(server.tls.get_context())
        returning.set_session(client.tls.get_session())
        returning.set_connect_state()
        listening.set_accept_state()
        self.assertRaises(SSL.Error, shake, returning, listening)


class ImpostorTests(BrokerCase):
    async def test_a_server_with_a_certificate_is_told_nothing(self):
        laptop = await self.pc("laptop")
        key, certificate = self_signed()
        pem = serialization.Encoding.PEM
        private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        (laptop.folder / "server.pem").write_bytes(private + certificate.public_bytes(pem))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(laptop.folder / "server.pem")

        def serve():
            try:
                with context.wrap_socket(listener.accept()[0], server_side=True) as secured:
                    return secured.recv(4096)
            except ssl.SSLError as error:
                return error.reason

        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.settimeout(PATIENCE_SECONDS)
            served = self.runtime.in_thread(serve)
            code = codes.long_code(Stranger(self).identity, KEY)
            await self.refused(laptop.link(f"127.0.0.1:{listener.getsockname()[1]}", code), "handshake failed")
            self.assertEqual(await served, "TLSV1_ALERT_UNKNOWN_CA")
        self.assertEqual(laptop.keys()["pairs"], [])

    async def test_a_caller_without_the_key_is_told_nothing(self):
        desk = await self.pc("desk")
        await desk.pair()
        wire = await Stranger(self).connect(desk, KEY)
        self.assertEqual((wire.key, wire.rejected, wire.records), (None, True, []))


class EavesdropperTests(BrokerCase):
    async def test_nothing_private_is_in_the_traffic(self):
        desk, laptop = await self.pc("desk-of-secrets"), await self.pc("laptop-of-secrets")
        proxy = Proxy(self, desk.port, record=True)
        invitation = await desk.pair()
        reader = await desk.session("secret-reader", cwd="/work/secret-project")
        await laptop.link(proxy.address, invitation["shortCode"])
        # Noise, so that it is as long on the wire if it is compressed.
        content = b"the content of a secret file " + os.urandom(15_000)
        (laptop.folder / "secret-plans.txt").write_bytes(content)
        await laptop.say("desk-of-secrets/secret-reader", "a secret body")
        started = await laptop.send_files(
            laptop.console, "desk-of-secrets/secret-reader", ["secret-plans.txt"], str(laptop.folder)
        )
        self.assertEqual((await laptop.transfer(started["id"], wait=60))["status"], "completed")
        self.assertEqual((await desk.bodies(reader))[0], "a secret body")

        traffic = proxy.traffic()
        self.assertGreater(len(traffic), len(content))
        keys = [codes.read_code(invitation[kind]).key for kind in ("code", "shortCode")]
        keys += [desk.keys()["pairs"][0]["key"], desk.keys()["identity"]["key"], laptop.keys()["identity"]["key"]]
        texts = ["secret", desk.keys()["identity"]["id"], invitation["shortCode"].replace("-", ""), *keys]
        for private in [
            *map(str.encode, texts),
            *map(bytes.fromhex, keys),
            content[:30],
            base64.b64encode(content[:30]),
        ]:
            self.assertNotIn(private, traffic)

    async def test_an_altered_byte_ends_the_link_with_nothing_delivered(self):
        desk, laptop, proxy = await self.paired_through_proxy()
        proxy.alter = lambda _, direction, data: data[:-40] + bytes([data[-40] ^ 1]) + data[-39:]
        self.assertEqual((await laptop.say("desk/console", "pay 10"))["state"], "queued")
        await self.parted(desk, laptop)
        self.assertEqual(await desk.bodies(), [])
        self.assertIn("altered", (await desk.pairing("laptop"))["lastError"])
        proxy.alter = None
        await self.reconnected(laptop, desk)
        self.assertEqual(await self.until(desk.bodies), ["pay 10"])

    async def test_a_repeated_record_ends_the_link(self):
        desk, laptop, proxy = await self.paired_through_proxy(record=True)
        connection = proxy.connections[-1]
        before = len(connection.recorded[UP])
        await laptop.say("desk/console", "pay 10")
        connection.inject(UP, connection.recorded[UP][before:])
        await self.parted(desk, laptop)
        self.assertIn("altered", (await desk.pairing("laptop"))["lastError"])
        self.assertEqual(await desk.bodies(), ["pay 10"])

    async def test_a_reflected_record_ends_the_link(self):
        desk, laptop, proxy = await self.paired_through_proxy()
        proxy.alter = lambda connection, _, data: connection.inject(DOWN, data) or b""
        await laptop.say("desk/console", "pay 10")
        await self.parted(desk, laptop)
        self.assertEqual((await laptop.bodies(), await desk.bodies()), ([], []))

    async def test_a_replayed_connection_delivers_nothing(self):
        """The message is held back the first time, so that the replay is its only way in."""
        desk, laptop, proxy = await self.paired_through_proxy(record=True)
        connection, held_back = proxy.connections[-1], bytearray()

        def hold_back(_connection, _direction, data):
            held_back.extend(data)
            connection.cut()
            return b""

        proxy.alter = hold_back
        await laptop.say("desk/console", "pay 10")
        await self.parted(desk, laptop)
        self.assertGreater(len(held_back), 300)
        await self.runtime.in_thread(proxy.replay, connection.recorded[UP] + held_back)
        self.assertEqual((await desk.bodies(), await desk.connected("laptop")), ([], False))
