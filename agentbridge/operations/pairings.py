"""Networking, its settings and the paired PCs."""

from twisted.internet.defer import DeferredLock

from agentbridge.errors import BridgeError
from agentbridge.network import advice
from agentbridge.network.service import NetworkService
from agentbridge.operations import operation
from agentbridge.peers.addressing import Directory
from agentbridge.runtime import Runtime
from agentbridge.settings import Settings
from agentbridge.system import firewall
from agentbridge.system.interfaces import lan_addresses
from agentbridge.wire.schema import Document, unstructure


class PairingOperations:
    def __init__(self, network: NetworkService, directory: Directory, settings: Settings, runtime: Runtime) -> None:
        self._network = network
        self._directory = directory
        self._settings = settings
        self._runtime = runtime
        self._configuring = DeferredLock()

    @operation
    async def network(self) -> Document:
        """`{enabled, config, wake, identity?, port?, error?, discovered, paired, invitations, refused, addresses}`.

        `enabled` means listening. With an `identity` but no `port`, this PC dials while it waits for its address.
        A paired PC is `{id, name, fingerprint, connected, address?, health?, lastConnectedAt?, lastError?,
        duplicate?, heardAt?, remedy?, invitation?, unlinked?}`, with an `address` on the side that dials. One that
        has `unlinked` this PC is listed until `unlink` is called for it here too.
        """
        addresses = await self._runtime.in_thread(lan_addresses)
        status = {**self._network.status(), "addresses": addresses, "wake": unstructure(self._settings.config.wake)}
        return {**status, "error": self._settings.problem} if self._settings.problem else status

    @operation
    async def review_settings(self, changes: Document) -> Document:
        """`{cutOff, warning?}`: the PCs that `configure` would cut off with these changes. Nothing is saved."""
        new = (await self._settings.preview(changes, keep_name=self._keeps_name(changes))).network
        names = [pairing.name for pairing in self._network.cut_off_by(new)]
        warning = {"warning": advice.cuts_off(names, new.name, turning_off=not new.enabled)} if names else {}
        return {"cutOff": names, **warning}

    @operation
    async def configure(self, changes: Document, wake: bool | None = None) -> Document:
        """Save these keys of the network section, and `wake.enabled`, and reload the file.

        If networking then fails they stay saved, but a listener that works is never given up for one that does not.
        """
        async with self._configuring:
            keep_name = self._keeps_name(changes)
            new = await self._settings.preview(changes, keep_name=keep_name)
            try:
                await self._network.try_out(new.network)
            except BridgeError as error:
                raise BridgeError(f"Nothing was changed, and this PC listens as before. {error}") from None
            await self._settings.save(changes, keep_name=keep_name, wake=wake)
            await self._network.apply(self._settings.config.network)
        about_starting = changes.keys() & {"enabled", "name", "bind", "port"} or (not changes and wake is None)
        if about_starting and new.network.enabled and self._network.problem:
            raise BridgeError(f"The settings are saved, but this PC is not listening. {self._network.problem}")
        return await self.network()

    @operation
    async def firewall(self, interface: str | None = None, apply: bool = False) -> Document:
        """`{plan, status}` for this PC's listener. With `apply`, which the person must have confirmed, Windows asks
        for consent and adds the rules."""
        saved, port = self._network.settings, self._network.status().get("port")
        settings = firewall.ListenerSettings(saved.bind, saved.port, saved.discovery)
        return await self._runtime.in_thread(firewall.for_listener, settings, port, interface, change=apply)

    @operation
    async def pair(self) -> Document:
        """`{id, code, shortCode, expiresAt}`: the only answer that ever holds a secret of the link."""
        return await self._network.invite()

    @operation
    async def revoke(self, id: str | None = None) -> Document:
        """End the unused code with that id, or all of them."""
        return {"revoked": await self._network.revoke(id and id.strip().lower())}

    @operation
    async def link(self, address: str, code: str) -> Document:
        return await self._network.link(address, code)

    @operation
    async def relink(self, pc: str, address: str) -> Document:
        return await self._network.relink(pc, address)

    @operation
    async def unlink(self, pc: str) -> Document:
        await self._network.unlink(pc)
        return {"removed": True}

    @operation
    async def verify(self, pc: str) -> Document:
        link, round_trip_ms = await self._network.verify(pc)
        return {"peers": self._directory.peers_on(link), "roundTripMs": round_trip_ms}

    def _keeps_name(self, changes: Document) -> bool:
        keyring = self._network.keyring
        # Going back to the pinned name undoes a rename by hand.
        return bool(keyring.pairings) and changes.get("name", "") != keyring.pinned_name
