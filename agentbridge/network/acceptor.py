"""The listening side: who is let in, and the replacing of a key that came from a code."""

import functools
from collections import Counter

import attrs
from twisted.internet.interfaces import IAddress
from twisted.internet.protocol import Factory

from agentbridge import limits
from agentbridge.errors import BridgeError, NoAnswer, Refusal
from agentbridge.network import advice
from agentbridge.network.endings import codes_of, why_spent, without_codes
from agentbridge.network.health import HealthBook
from agentbridge.network.keyfile import Keys, Pairing
from agentbridge.network.keyring import Keyring, obstacle_to_pairing, with_pairing
from agentbridge.network.link import Link
from agentbridge.network.psk import TlsSession
from agentbridge.network.refused import Refused
from agentbridge.network.switchboard import Switchboard
from agentbridge.runtime import spawn
from agentbridge.wire.codes import digest_of, new_key
from agentbridge.wire.records import ADMISSION, Hello


class Acceptor(Factory):
    noisy = False

    def __init__(self, keyring: Keyring, switchboard: Switchboard, health: HealthBook, refused: Refused) -> None:
        self._keyring = keyring
        self._switchboard = switchboard
        self._health = health
        self._refused = refused
        # Oldest first, each with where it comes from: a host until the handshake ends, and then a key.
        self._strangers: dict[Link, str] = {}
        self._unadmitted: dict[Link, str] = {}

    def buildProtocol(self, addr: IAddress | None) -> Link:
        link = self._switchboard.new_link(TlsSession.acceptor(self._keyring.key_for))
        _make_room(self._strangers, limits.UNFINISHED_HANDSHAKES)
        self._strangers[link] = host = getattr(addr, "host", "")
        link.explain_rejection = functools.partial(self._explain_rejection, link, host)
        spawn(self._receive(link, host))
        return link

    def _explain_rejection(self, link: Link, host: str, digest: str) -> str | None:
        """Only a key that is dead for good is explained, so a guesser learns nothing of those that work."""
        if self._switchboard.is_own_dial(link):
            return "self"
        cause = self._keyring.why_spent(digest)
        # With no code out, an unknown key is not somebody's attempt to pair.
        if cause or self._keyring.invitations():
            self._refused.note(advice.we_refused(cause or "unknown", "A PC"), host)
        return cause

    async def _receive(self, link: Link, host: str) -> None:
        admitted = False
        try:
            key = await link.handshake()
            self._strangers.pop(link, None)
            _make_room(self._unadmitted, limits.PAIRINGS)
            self._unadmitted[link] = key
            self._switchboard.greet(link, self._keyring.own)
            admitted = await self._admit(link, host, key, await link.expect("hello", Hello))
        except NoAnswer:
            # Anyone can connect and leave, so this is not worth a line in the log.
            pass
        finally:
            self._strangers.pop(link, None)
            self._unadmitted.pop(link, None)
            if not admitted:
                link.close("it was not admitted", flush=True)

    async def _admit(self, link: Link, host: str, key: str, hello: Hello) -> bool:
        ours = ADMISSION in hello.capabilities

        def answer(**fields: str) -> None:
            if ours:
                link.send({"type": "agentbridge-admission", **fields})

        try:
            keys = await self._keyring.change(lambda keys: self._pin(keys, key, hello, ours))
            pairing = next(each for each in keys.pairs if each.id == hello.id)
            if pairing.pending_key:
                answer(key=pairing.pending_key)
                return False
            await self._require_no_other_link(pairing)
            if not self._keyring.holds(hello.id, key):
                raise Refusal("unlinked")
        except Refusal as refusal:
            # A duplicate shows on its pairing.
            if str(refusal) != "duplicate":
                self._refused.note(advice.we_refused(str(refusal), hello.name), host, hello.name)
            answer(refusal=str(refusal))
            return False
        except BridgeError:
            answer(refusal="storage")
            raise
        answer()
        self._refused.resolved(host, hello.name)
        self._switchboard.bring_up(link, hello)
        return True

    def _pin(self, keys: Keys, key: str, hello: Hello, ours: bool) -> Keys:
        """The keys as they must be on disk before this hello is answered."""
        known = next((each for each in keys.pairs if key in (each.key, each.pending_key)), None)
        if known and known.identity != hello.identity:
            raise Refusal("used" if known.invitation and not known.rotated else "identity")
        pairing = known or self._begin(keys, key, hello, ours)
        if key == pairing.pending_key:
            pairing = attrs.evolve(pairing, key=key, pending_key=None, rotated=True)
        elif ours and not pairing.rotated:
            # Always a new one, so that someone else with the code cannot learn a key that the PC already has.
            pairing = attrs.evolve(pairing, pending_key=new_key(), rotated=None if codes_of(keys, pairing) else False)
        # Until the pairing is finished its code stays live, for this PC alone and no longer than it would have.
        kept = codes_of(keys, pairing) if pairing.pending_key else []
        theirs = [code for each in [*keys.pairs, pairing] if each.id == hello.id for code in codes_of(keys, each)]
        used = [each for each in keys.invitations if each in theirs and each not in kept]
        return without_codes(with_pairing(keys, pairing), used, "used")

    def _begin(self, keys: Keys, key: str, hello: Hello, ours: bool) -> Pairing:
        invitation = next((each for each in keys.invitations if key in each.secrets), None)
        if invitation is None:
            raise Refusal(why_spent(keys, digest_of(key)) or "revoked")
        if any(each.invitation == invitation.id and each.identity != hello.identity for each in keys.pairs):
            raise Refusal("used")
        # A short code is too weak to stay the key, so it is only for those who will replace it.
        if key == invitation.short_key and not ours:
            raise Refusal("short")
        if obstacle := obstacle_to_pairing(self._keyring.own, hello, keys.pairs):
            raise Refusal(obstacle)
        return Pairing(hello.id, hello.name, hello.fingerprint, key, invitation=invitation.id)

    async def _require_no_other_link(self, pairing: Pairing) -> None:
        """A link that still answers is kept. One that does not is dead, and the newcomer is its PC coming back."""
        while old := self._switchboard.links.get(pairing.id):
            if not old.hello.echo:
                # Nothing tells whether it lives, so it is kept without a claim that there are two.
                raise Refusal("duplicate")
            try:
                await old.request({"type": "echo"}, limits.DUPLICATE_PROBE_SECONDS)
            except Refusal:
                old.close("it stopped answering, and the other PC dialled again")
            else:
                self._health.duplicated(
                    pairing,
                    f"Two running PCs both claim to be {pairing.name}, so a home was probably copied. "
                    "On the copy, delete network/keys.json, choose another name and pair it afresh.",
                )
                raise Refusal("duplicate")


def _make_room(waiting: dict[Link, str], most: int) -> None:
    """Drop the oldest connection of whoever has the most, so that one source cannot crowd out the others."""
    if len(waiting) >= most:
        ((busiest, _),) = Counter(waiting.values()).most_common(1)
        link = next(link for link, source in waiting.items() if source == busiest)
        del waiting[link]
        link.close("too many connections were opening")
