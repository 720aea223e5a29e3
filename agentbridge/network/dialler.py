"""The dialling side: first pairing, a change of address, and coming back after a drop."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import attrs
from twisted.internet import error
from twisted.internet.abstract import isIPAddress, isIPv6Address
from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.endpoints import HostnameEndpoint, TCP4ClientEndpoint, TCP6ClientEndpoint, connectProtocol

from agentbridge import limits
from agentbridge.errors import BridgeError, NoAnswer, Refusal
from agentbridge.network import advice
from agentbridge.network.health import HealthBook
from agentbridge.network.keyfile import Keys, Pairing
from agentbridge.network.keyring import Keyring, obstacle_to_pairing, with_pairing
from agentbridge.network.link import Link
from agentbridge.network.psk import TlsSession
from agentbridge.network.switchboard import Switchboard
from agentbridge.runtime import Runtime, Turns, spawn
from agentbridge.wire.addresses import Address
from agentbridge.wire.codes import Code, digest_of
from agentbridge.wire.records import ADMISSION, Admission, Hello, Identity


class _KeyRejected(BridgeError):
    pass


class _Unreachable(BridgeError):
    pass


class Dialler:
    def __init__(self, runtime: Runtime, keyring: Keyring, switchboard: Switchboard, health: HealthBook) -> None:
        self._runtime = runtime
        self._keyring = keyring
        self._switchboard = switchboard
        self._health = health
        # One dial to a PC at a time, or the two would take each other for duplicates.
        self._turns = Turns()
        self._connecting: set[Deferred[Link]] = set()
        self._stopped = False

    def stop(self) -> None:
        self._stopped = True
        for attempt in list(self._connecting):
            attempt.cancel()

    async def stopped(self) -> None:
        await self._turns.all_done()

    def redial(self) -> None:
        for pairing in self._keyring.pairings:
            if pairing.address and pairing.id not in self._switchboard.links and not self._turns.taken(pairing.id):
                spawn(self._redial(pairing.id))

    async def link(self, address: Address, code: Code) -> Identity:
        digest = digest_of(code.key)
        begun = next((p for p in self._keyring.pairings if p.code_digest == digest or p.key == code.key), None)
        if begun is not None and code.inviter in (None, begun.identity):
            # The code has been used here before, and the other PC may be expecting either key.
            with contextlib.suppress(_KeyRejected):
                return await self.relink(begun.id, address, must_connect=True)
        if code.inviter:
            self._require_new(code.inviter, self._keyring.pairings)
        async with self._connection(address, code.key, advice.WRONG_CODE) as link:
            if code.inviter:
                self._switchboard.greet(link, self._keyring.own)
                hello = await self._expect_hello(link, address, code.inviter)
            else:
                # A short code names nobody, so we see who this is before saying who we are.
                hello = await link.expect("hello", Hello)
                if ADMISSION not in hello.capabilities:
                    raise BridgeError("A short code does not work with that broker. Use the long code.")
                self._require_new(hello, self._keyring.pairings)
                self._switchboard.greet(link, self._keyring.own)
            pairing = Pairing(hello.id, hello.name, hello.fingerprint, code.key, *address)
            async with self._turns.take(hello.id):
                if ADMISSION in hello.capabilities:
                    await self._pair_with_ours(link, pairing)
                else:
                    await self._pair_with_node(link, hello, pairing)
        return hello.identity

    async def relink(self, id: str, address: Address, *, must_connect: bool = False) -> Identity:
        async with self._turns.take(id):
            pairing = self._require_paired(id)
            if address != pairing.address:
                # Its hello proves the key and the identity. We send none, so the link in use is not disturbed.
                async with self._connection(address, pairing.key, advice.wrong_key(pairing.name)) as link:
                    await self._expect_hello(link, address, pairing)
                await self._keyring.update(id, lambda old: attrs.evolve(old, host=address.host, port=address.port))
                self._switchboard.drop(id, "its address was changed")
                # A Node broker turns us away until it misses the old link, and redialling outlasts that.
                if not must_connect:
                    await self._try_dial(id)
                    return pairing.identity
            if id not in self._switchboard.links:
                await self._dial(id)
            return pairing.identity

    async def _pair_with_ours(self, link: Link, pairing: Pairing) -> None:
        new_key = await self._expect_admission(link, pairing)
        if new_key is None:
            raise BridgeError(f"{pairing.name} did not replace the code with a key. Make a new code there.")
        await self._add(attrs.evolve(pairing, key=new_key, rotated=True, code_digest=digest_of(pairing.key)))
        try:
            await self._dial(pairing.id, key_is_new=True)
        except _Unreachable as problem:
            raise BridgeError(advice.finishes_later(pairing.name, str(problem))) from None

    async def _pair_with_node(self, link: Link, hello: Hello, pairing: Pairing) -> None:
        await self._add(pairing)
        if not await self._accepted_by_node(link, hello):
            await self._keyring.remove(pairing.id)
            self._health.forget(pairing)
            raise BridgeError(advice.turned_down(hello.name, self._keyring.own.name))

    async def _accepted_by_node(self, link: Link, hello: Hello) -> bool:
        """It greets even those whom it turns down, so only an answer shows that it has not."""
        try:
            self._switchboard.bring_up(link, hello)
            if hello.echo:
                await link.request({"type": "echo"})
        except Refusal:
            link.close("the other PC did not accept it")
        return not link.ended

    async def _add(self, pairing: Pairing) -> None:
        def add(keys: Keys) -> Keys:
            self._require_new(pairing, keys.pairs)
            return with_pairing(keys, pairing)

        await self._keyring.change(add)

    async def _redial(self, id: str) -> None:
        async with self._turns.take(id):
            await self._try_dial(id)

    async def _try_dial(self, id: str) -> None:
        try:
            await self._dial(id)
        except BridgeError as problem:
            if (pairing := self._keyring.pairing(id)) and not self._stopped:
                self._health.failed(pairing, str(problem))

    async def _dial(self, id: str, *, key_is_new: bool = False) -> None:
        pairing = self._require_paired(id)
        assert pairing.address is not None
        async with self._connection(pairing.address, pairing.key, advice.wrong_key(pairing.name)) as link:
            self._switchboard.greet(link, self._keyring.own)
            hello = await self._expect_hello(link, pairing.address, pairing)
            new_key = await self._expect_admission(link, pairing) if ADMISSION in hello.capabilities else None
            if new_key is None:
                await self._keyring.update(id, lambda old: attrs.evolve(old, code_digest=None))
                self._require_paired(id)
                if ADMISSION in hello.capabilities:
                    self._switchboard.bring_up(link, hello)
                elif not await self._accepted_by_node(link, hello):
                    raise BridgeError(advice.hung_up_on(pairing.name))
                return
        # A Node broker has had one of the two homes, so the key may still be the one in the code.
        if key_is_new:
            raise BridgeError(f"{pairing.name} wants to replace a key that is new. Unlink it and pair again.")
        await self._keyring.update(id, lambda old: attrs.evolve(old, key=new_key, rotated=True))
        await self._dial(id, key_is_new=True)

    @contextlib.asynccontextmanager
    async def _connection(self, address: Address, key: str, if_rejected: str) -> AsyncIterator[Link]:
        """A connection that has proved `key`. It is closed afterwards, unless it has become the link."""
        link = self._switchboard.new_link(TlsSession.initiator(key))
        try:
            await self._connect(link, address)
            await link.handshake()
            yield link
        except NoAnswer as silence:
            if link.rejected:
                raise _KeyRejected(if_rejected) from None
            raise _Unreachable(advice.broke_off(address, str(silence))) from None
        finally:
            if link not in self._switchboard.links.values():
                link.close("it was not needed")

    async def _connect(self, link: Link, address: Address) -> None:
        if self._stopped:
            raise BridgeError("Networking was turned off.")
        attempt: Deferred[Link] = connectProtocol(_endpoint(self._runtime.reactor, address), link)
        timer = self._runtime.clock.callLater(limits.HANDSHAKE_SECONDS, attempt.cancel)
        self._connecting.add(attempt)
        try:
            await attempt
        except error.ConnectionRefusedError:
            raise _Unreachable(advice.nothing_listening(address)) from None
        except (error.DNSLookupError, ValueError):
            raise _Unreachable(advice.unknown_host(address)) from None
        except error.ConnectError as failure:
            raise _Unreachable(advice.no_answer(address, failure.osError)) from None
        except (error.ConnectingCancelledError, CancelledError):
            raise _Unreachable(advice.no_answer(address)) from None
        finally:
            self._connecting.remove(attempt)
            if timer.active():
                timer.cancel()

    async def _expect_hello(self, link: Link, address: Address, expected: Identity) -> Hello:
        hello = await link.expect("hello", Hello)
        if hello.identity != expected.identity:
            is_own = hello.id == self._keyring.own.id
            raise BridgeError(advice.own_address(address) if is_own else advice.wrong_identity(address, expected.name))
        return hello

    async def _expect_admission(self, link: Link, pairing: Pairing) -> str | None:
        """The key to come back with, if the other PC gives one."""
        admission = await link.expect("agentbridge-admission", Admission)
        if admission.refusal:
            problem = advice.refused_there(admission.refusal, pairing.name, self._keyring.own.name)
            if admission.refusal == "duplicate":
                self._health.duplicated(pairing, problem)
            raise BridgeError(problem)
        return admission.key

    def _require_new(self, other: Identity, pairings: list[Pairing]) -> None:
        if obstacle := obstacle_to_pairing(self._keyring.own, other, pairings):
            raise BridgeError(advice.refused_here(obstacle, other.name))

    def _require_paired(self, id: str) -> Pairing:
        pairing = self._keyring.pairing(id)
        if pairing is None:
            raise BridgeError("That PC was unlinked meanwhile.")
        return pairing


def _endpoint(reactor: Any, address: Address) -> Any:
    """Only names go to the resolver: it drops the zone of a link-local address, and slow lookups can tie it up."""
    if isIPAddress(address.host):
        return TCP4ClientEndpoint(reactor, *address)
    return (TCP6ClientEndpoint if isIPv6Address(address.host) else HostnameEndpoint)(reactor, *address)
