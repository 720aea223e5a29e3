"""The key store as the reactor uses it: read from memory, changed one durable step at a time."""

from collections.abc import Callable

import attrs
from twisted.internet.defer import DeferredLock

from agentbridge import limits
from agentbridge.errors import BridgeError, NotFound
from agentbridge.home import Home
from agentbridge.network.keyfile import Invitation, Keys, KeyStore, Pairing
from agentbridge.runtime import Runtime
from agentbridge.wire import codes
from agentbridge.wire.names import find_named
from agentbridge.wire.records import Identity
from agentbridge.wire.schema import Document


class Keyring:
    def __init__(self, home: Home, runtime: Runtime) -> None:
        self._home = home
        self._runtime = runtime
        self._store: KeyStore | None = None
        self._name = ""
        self._saving = DeferredLock()

    async def load(self, name: str) -> None:
        """If the file cannot be used, no pairing is known until it can."""
        async with self._saving:
            try:
                self._store = await self._runtime.in_thread(KeyStore.open, self._home)
            except BridgeError:
                self._store = None
                raise
            self._name = name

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

    def pairing(self, id: str) -> Pairing | None:
        return next((pairing for pairing in self.pairings if pairing.id == id), None)

    def holds(self, id: str, key: str | None) -> bool:
        return any(pairing.id == id and pairing.key == key for pairing in self.pairings)

    def named(self, pc: str) -> Pairing:
        pairing = find_named(pc.strip(), self.pairings, lambda pairing: (pairing.name, pairing.id))
        if pairing is None:
            known = ", ".join(pairing.name for pairing in self.pairings)
            advice = f"The paired PCs are: {known}." if known else "Pair one with `agent-bridge connect`."
            raise NotFound(f"No paired PC is called {pc[:64]!r}. {advice}")
        return pairing

    def invitations(self) -> list[Invitation]:
        now = self._runtime.now()
        return [each for each in self._store.keys.invitations if each.expires_at > now] if self._store else []

    def key_for(self, psk_identity: str) -> str | None:
        keys = [key for pairing in self.pairings for key in (pairing.key, pairing.pending_key)]
        keys += [key for invitation in self.invitations() for key in (invitation.key, invitation.short_key)]
        return next((key for key in keys if key and codes.digest_of(key) == psk_identity), None)

    async def change(self, edit: Callable[[Keys], Keys]) -> Keys:
        """`edit` sees the keys as they are when its turn comes, without expired invitations, and may raise."""
        async with self._saving:
            if self._store is None:
                raise BridgeError("The pairing keys could not be read. Run `agent-bridge doctor`.")
            current = attrs.evolve(self._store.keys, invitations=self.invitations())
            keys = edit(current)
            # An expiry alone is not saved, so a full disk does not keep a paired PC from connecting.
            if keys != current or self._store.content is None:
                self._store = await self._runtime.in_thread(self._store.save, keys)
            return keys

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
            return attrs.evolve(keys, pinned_name=self._name, invitations=[] if renamed else keys.invitations)

        await self.change(pin)

    async def invite(self) -> Document:
        short_code = codes.new_short_code()
        expires_at = self._runtime.now() + limits.INVITATION_SECONDS * 1000
        invitation = Invitation(codes.new_key(), expires_at, codes.read_code(short_code).key)

        def add(keys: Keys) -> Keys:
            if len(keys.invitations) + len(keys.pairs) >= limits.PAIRINGS:
                raise BridgeError(
                    f"Pairings and unused codes together are limited to {limits.PAIRINGS}. "
                    "Unlink a PC, or wait ten minutes for a code to expire."
                )
            return attrs.evolve(keys, invitations=[*keys.invitations, invitation])

        await self.change(add)
        return {"code": codes.long_code(self.own, invitation.key), "shortCode": short_code, "expiresAt": expires_at}

    async def update(self, id: str, edit: Callable[[Pairing], Pairing]) -> None:
        """Does nothing if the pairing has been removed meanwhile."""
        await self.change(lambda keys: attrs.evolve(keys, pairs=[edit(p) if p.id == id else p for p in keys.pairs]))

    async def remove(self, id: str) -> None:
        await self.change(lambda keys: attrs.evolve(keys, pairs=[each for each in keys.pairs if each.id != id]))


def with_pairing(keys: Keys, pairing: Pairing) -> Keys:
    pairs = {each.id: each for each in [*keys.pairs, pairing]}
    return attrs.evolve(keys, pairs=list(pairs.values()))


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
