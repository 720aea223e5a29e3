"""The dialling side: first pairing, a change of address, and coming back after a drop."""

import contextlib
from collections.abc import AsyncIterator, Callable

import attrs
from twisted.logger import Logger

from agentbridge.errors import BridgeError, NoAnswer, Refusal
from agentbridge.network import advice
from agentbridge.network.connector import Connector, Unreachable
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

log = Logger()


class _KeyRejected(BridgeError):
    pass


class Dialler:
    def __init__(self, runtime: Runtime, keyring: Keyring, switchboard: Switchboard, health: HealthBook) -> None:
        self._connector = Connector(runtime)
        self._keyring = keyring
        self._switchboard = switchboard
        self._health = health
        # One dial to a PC at a time, or the two would take each other for duplicates.
        self._turns = Turns()
        self._following = Turns()

    def stop(self) -> None:
        self._connector.stop()

    async def stopped(self) -> None:
        await self._following.all_done()
        await self._turns.all_done()

    def redial(self) -> None:
        for pairing in self._keyring.pairings:
            if pairing.address and pairing.id not in self._switchboard.links and not self._turns.taken(pairing.id):
                spawn(self._redial(pairing.id))

    def follow(self, heard_at: Callable[[Pairing], Address | None]) -> None:
        """Try one heard address for each PC that is away, unless the last one is still being tried."""
        for pairing in self._keyring.pairings:
            away = pairing.id not in self._switchboard.links and not self._following.taken(pairing.id)
            if away and (address := heard_at(pairing)):
                spawn(self._follow(pairing, address))

    async def link(self, address: Address, code: Code) -> Identity:
        digest = digest_of(code.key)
        begun = next((p for p in self._keyring.pairings if p.code_digest == digest or p.key == code.key), None)
        if begun is not None and code.inviter in (None, begun.identity):
            # The code has been used here before, and the other PC may be expecting either key.
            with contextlib.suppress(_KeyRejected):
                return await self.relink(begun.id, address, must_connect=True)
        if code.inviter:
            self._require_new(code.inviter, self._keyring.pairings)
        elif any(code.key in each.secrets for each in self._keyring.invitations()):
            raise BridgeError(advice.OWN_CODE)
        async with self._connection(address, code.key, lambda why: self._code_rejected(why, address, code)) as link:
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
                await self._prove(pairing, address)
                await self._move(id, address)
                # A Node broker turns us away until it misses the old link, and redialling outlasts that.
                if not must_connect:
                    await self._try_dial(id)
                    return pairing.identity
            if id not in self._switchboard.links:
                await self._dial(id)
            return pairing.identity

    async def _follow(self, pairing: Pairing, address: Address) -> None:
        async with self._following.take(pairing.id):
            try:
                await self._prove(pairing, address)
            except BridgeError:
                return
            async with self._turns.take(pairing.id):
                if pairing.id in self._switchboard.links or self._keyring.pairing(pairing.id) != pairing:
                    return
                # A PC that has only just woken is back at its saved address too, which may be a name.
                problem = await self._try_dial(pairing.id)
                if isinstance(problem, Unreachable | _KeyRejected) and not self._connector.stopped:
                    await self._move(pairing.id, address)
                    log.info("{pc}: Followed it to {address}.", pc=pairing.name, address=address)
                    await self._try_dial(pairing.id)

    async def _prove(self, pairing: Pairing, address: Address) -> None:
        """Its hello proves the key and the identity. We send none, so the link in use is not disturbed."""
        async with self._connection_to(pairing, address) as link:
            await self._expect_hello(link, address, pairing)

    async def _move(self, id: str, address: Address) -> None:
        await self._keyring.update(id, lambda old: attrs.evolve(old, host=address.host, port=address.port))
        self._switchboard.drop(id, "its address was changed")

    def _code_rejected(self, cause: str | None, address: Address, code: Code) -> str:
        linked = (each for each in self._keyring.pairings if each.id in self._switchboard.links)
        if code.inviter and (there := next((each for each in linked if each.address == address), None)):
            return advice.other_pc_there(address, there.name, code.inviter.name)
        return advice.code_rejected(cause, address, code.inviter.name if code.inviter else None)

    async def _pair_with_ours(self, link: Link, pairing: Pairing) -> None:
        new_key = await self._expect_admission(link, pairing)
        if new_key is None:
            raise BridgeError(f"{pairing.name} did not replace the code with a key. Make a new code there.")
        await self._add(attrs.evolve(pairing, key=new_key, rotated=True, code_digest=digest_of(pairing.key)))
        try:
            await self._dial(pairing.id, key_is_new=True)
        except Unreachable as problem:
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

    async def _try_dial(self, id: str) -> BridgeError | None:
        try:
            await self._dial(id)
        except BridgeError as problem:
            if (pairing := self._keyring.pairing(id)) and not self._connector.stopped:
                self._health.failed(pairing, str(problem))
            return problem
        return None

    async def _dial(self, id: str, *, key_is_new: bool = False) -> None:
        pairing = self._require_paired(id)
        assert pairing.address is not None
        async with self._connection_to(pairing, pairing.address) as link:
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

    def _connection_to(self, pairing: Pairing, address: Address) -> contextlib.AbstractAsyncContextManager[Link]:
        return self._connection(address, pairing.key, lambda why: advice.key_rejected(why, pairing.name))

    @contextlib.asynccontextmanager
    async def _connection(
        self, address: Address, key: str, if_rejected: Callable[[str | None], str]
    ) -> AsyncIterator[Link]:
        """A connection that has proved `key`. It is closed afterwards, unless it has become the link."""
        link = self._switchboard.new_link(TlsSession.initiator(key))
        try:
            await self._connector.connect(link, address)
            await link.handshake()
            yield link
        except NoAnswer as silence:
            if link.rejected:
                is_own = link.rejected_as == "self"
                raise _KeyRejected(advice.own_address(address) if is_own else if_rejected(link.rejected_as)) from None
            raise Unreachable(advice.broke_off(address, str(silence))) from None
        finally:
            if link not in self._switchboard.links.values():
                link.close("it was not needed")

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
