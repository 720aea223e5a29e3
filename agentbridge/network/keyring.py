"""The key store as the reactor uses it: read from memory, changed one durable step at a time."""

import contextlib
from collections.abc import Callable

import attrs
from twisted.internet.defer import DeferredLock

from agentbridge import limits
from agentbridge.errors import BridgeError, NotFound
from agentbridge.home import Home
from agentbridge.network import advice
from agentbridge.network.endings import why_spent, without_codes, without_pairing
from agentbridge.network.keyfile import Invitation, Keys, KeyStore, Pairing
from agentbridge.runtime import Runtime, spawn
from agentbridge.wire import codes
from agentbridge.wire.names import find_named
from agentbridge.wire.records import Identity
from agentbridge.wire.schema import Document

# A time server sets a clock back by less than this.
_CLOCK_SLACK_SECONDS = 5


class Keyring:
    def __init__(self, home: Home, runtime: Runtime) -> None:
        self._home = home
        self._runtime = runtime
        self._store: KeyStore | None = None
        self._name = ""
        self._saving = DeferredLock()
        # When each invitation ends by the clock that cannot be set back, by its key.
        self._deadlines: dict[str, float] = {}

    async def load(self, name: str) -> None:
        """If the file cannot be used, no pairing is known until it can."""
        async with self._saving:
            try:
                self._store = await self._runtime.in_thread(KeyStore.open, self._home)
            except BridgeError:
                self._store = None
                raise
            self._name = name
            self._set_deadlines(self._store.keys)

    @property
    def loaded(self) -> bool:
        return self._store is not None

    @property
    def own(self) -> Identity:
        assert self._store is not None
        instance = self._store.keys.identity
        return Identity(instance.id, self._name, codes.digest_of(instance.key))

    @property
    def pairings(self) -> list[Pairing]:
        return self._store.pairings if self._store else []

    @property
    def pinned_name(self) -> str | None:
        return self._store.keys.pinned_name if self._store and self._store.pairings else None

    @property
    def unlinked_by(self) -> list[Identity]:
        return [pc for pc in self._store.keys.unlinked_by if not self.pairing(pc.id)] if self._store else []

    def pairing(self, id: str) -> Pairing | None:
        return next((pairing for pairing in self.pairings if pairing.id == id), None)

    def holds(self, id: str, key: str | None) -> bool:
        return any(pairing.id == id and pairing.key == key for pairing in self.pairings)

    def named(self, pc: str) -> Pairing:
        if pairing := _find(pc, self.pairings):
            return pairing
        if former := self.former(pc):
            raise NotFound(advice.unlinked_by(former.name))
        known = ", ".join(pairing.name for pairing in self.pairings)
        hint = f"The paired PCs are: {known}." if known else "Pair one with `agent-bridge connect`."
        raise NotFound(f"No paired PC is called {pc[:64]!r}. {hint}")

    def former(self, pc: str) -> Identity | None:
        """The PC of that name or id that has unlinked this one."""
        return None if _find(pc, self.pairings) else _find(pc, self.unlinked_by)

    def invitations(self) -> list[Invitation]:
        return self._without_expired(self._store.keys).invitations if self._store else []

    def key_for(self, psk_identity: str) -> str | None:
        if self._store is None:
            return None
        current = self._without_expired(self._store.keys)
        keys = [key for pairing in current.pairs for key in (pairing.key, pairing.pending_key)]
        keys += [key for invitation in current.invitations for key in invitation.secrets]
        return next((key for key in keys if key and codes.digest_of(key) == psk_identity), None)

    def why_spent(self, psk_identity: str) -> str | None:
        return why_spent(self._without_expired(self._store.keys), psk_identity) if self._store else None

    async def change(self, edit: Callable[[Keys], Keys]) -> Keys:
        """`edit` sees the keys as they are when its turn comes, without expired invitations, and may raise."""
        async with self._saving:
            if self._store is None:
                raise BridgeError("The pairing keys could not be read. Run `agent-bridge doctor`.")
            current = self._without_expired(self._store.keys)
            keys = edit(current)
            # An expiry alone is not saved here, so a full disk does not keep a paired PC from connecting.
            if keys != current or self._store.content is None:
                await self._save(self._store, keys)
            return keys

    def drop_expired(self) -> None:
        """Take them off the disk, where a clock that is set back would bring them to life again."""

        async def save() -> None:
            async with self._saving:
                if self._store:
                    with contextlib.suppress(BridgeError):
                        await self._save(self._store, self._without_expired(self._store.keys))

        if self._store and not self._saving.locked and self._without_expired(self._store.keys) != self._store.keys:
            spawn(save())

    async def flush(self) -> None:
        async with self._saving:
            pass

    async def establish(self) -> None:
        """Make sure that the identity is on disk before anyone hears of it, and that the name is the pinned one."""
        if self.pinned_name not in (None, self._name):
            raise BridgeError(
                f"config.json calls this PC {self._name}, but paired PCs know it as {self.pinned_name}. "
                f"Run `agent-bridge configure --name {self.pinned_name}`, or unlink them to rename it."
            )

        def pin(keys: Keys) -> Keys:
            # A code names its PC, so a rename voids it.
            renamed = keys.pinned_name not in (None, self._name)
            keys = without_codes(keys, keys.invitations if renamed else [], "renamed")
            return attrs.evolve(keys, pinned_name=self._name)

        await self.change(pin)

    async def invite(self) -> Document:
        short_code = codes.new_short_code()
        expires_at = self._runtime.now() + limits.INVITATION_SECONDS * 1000
        invitation = Invitation(codes.new_key(), expires_at, codes.read_code(short_code).key)

        def add(keys: Keys) -> Keys:
            unused = {each.id for each in keys.invitations} - {each.invitation for each in keys.pairs}
            if len(unused) + len(keys.pairs) >= limits.PAIRINGS:
                raise BridgeError(
                    f"Pairings and unused codes together are limited to {limits.PAIRINGS}. "
                    "Unlink a PC, or end the unused codes with `agent-bridge pair --revoke`."
                )
            return attrs.evolve(keys, invitations=[*keys.invitations, invitation])

        await self.change(add)
        long_code = codes.long_code(self.own, invitation.key)
        return {"id": invitation.id, "code": long_code, "shortCode": short_code, "expiresAt": expires_at}

    async def revoke(self, id: str | None) -> tuple[int, list[Pairing]]:
        """End one code, or all. Gives their number, and the unfinished pairings that ended with them."""
        ended: list[Invitation] = []
        begun: list[Pairing] = []

        def end(keys: Keys) -> Keys:
            ended.extend(each for each in keys.invitations if id in (None, each.id))
            begun.extend(pairing for pairing in keys.pairs if pairing.invitation in {each.id for each in ended})
            keys = without_codes(keys, ended, "withdrawn")
            for pairing in begun:
                keys = without_pairing(keys, pairing.id)
            return keys

        await self.change(end)
        return len(ended), begun

    async def update(self, id: str, edit: Callable[[Pairing], Pairing]) -> None:
        """Does nothing if the pairing has been removed meanwhile."""
        await self.change(lambda keys: attrs.evolve(keys, pairs=[edit(p) if p.id == id else p for p in keys.pairs]))

    async def remove(self, id: str) -> None:
        await self.change(lambda keys: without_pairing(keys, id))

    async def note_unlinked_by(self, pairing: Pairing) -> None:
        def note(keys: Keys) -> Keys:
            if not any(each.id == pairing.id and each.key == pairing.key for each in keys.pairs):
                return keys
            keys = without_pairing(keys, pairing.id)
            return attrs.evolve(keys, unlinked_by=[*keys.unlinked_by, pairing.identity][-limits.PAIRINGS :])

        await self.change(note)

    async def _save(self, store: KeyStore, keys: Keys) -> None:
        self._store = await self._runtime.in_thread(store.save, keys)
        self._set_deadlines(keys)

    def _set_deadlines(self, keys: Keys) -> None:
        def deadline(invitation: Invitation) -> float:
            left = (invitation.expires_at - self._runtime.now()) / 1000
            # More than a whole life is left if the clock was set back while no broker ran, so its age is unknown.
            plausible = left <= limits.INVITATION_SECONDS + _CLOCK_SLACK_SECONDS
            return self._runtime.clock.seconds() + (left if plausible else 0)

        self._deadlines = {each.key: self._deadlines.get(each.key, deadline(each)) for each in keys.invitations}

    def _without_expired(self, keys: Keys) -> Keys:
        """Each clock may be the slow one: the wall clock can be set back, and the other stops while the PC sleeps."""
        now, seconds = self._runtime.now(), self._runtime.clock.seconds()
        expired = [each for each in keys.invitations if each.expires_at <= now or self._deadlines[each.key] <= seconds]
        return without_codes(keys, expired, "expired")


def _find[Pc: Identity](pc: str, among: list[Pc]) -> Pc | None:
    return find_named(pc.strip(), among, lambda each: (each.name, each.id))


def with_pairing(keys: Keys, pairing: Pairing) -> Keys:
    pairs = {each.id: each for each in [*keys.pairs, pairing]}
    others = [each for each in keys.unlinked_by if each.id != pairing.id and each.name != pairing.name]
    return attrs.evolve(keys, pairs=list(pairs.values()), unlinked_by=others)


def obstacle_to_pairing(own: Identity, other: Identity, pairings: list[Pairing]) -> str | None:
    """Why `other` cannot become a new pairing. It may take the place of its own unfinished one."""
    others = [each for each in pairings if not (each.unfinished and each.identity == other.identity)]
    if other.id == own.id:
        return "self"
    if other.name == own.name:
        return "same-name"
    if any(each.id == other.id for each in others):
        return "already-paired"
    if any(each.name == other.name for each in others):
        return "name-taken"
    return "full" if len(others) >= limits.PAIRINGS else None
