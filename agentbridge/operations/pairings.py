"""Networking, its settings and the paired PCs."""

from twisted.internet.defer import DeferredLock

from agentbridge.errors import BridgeError
from agentbridge.network.service import NetworkService
from agentbridge.operations import operation
from agentbridge.peers.addressing import Directory
from agentbridge.runtime import Runtime
from agentbridge.settings import Settings
from agentbridge.system.interfaces import lan_addresses
from agentbridge.wire.schema import Document


class PairingOperations:
    def __init__(self, network: NetworkService, directory: Directory, settings: Settings, runtime: Runtime) -> None:
        self._network = network
        self._directory = directory
        self._settings = settings
        self._runtime = runtime
        self._configuring = DeferredLock()

    @operation
    async def network(self) -> Document:
        """`{enabled, config, identity?, port?, error?, discovered, paired, addresses}`; `enabled` means listening.

        A paired PC is `{id, name, fingerprint, connected, address?, health?, lastConnectedAt?, lastError?,
        duplicate?}`, with an `address` on the side that dials.
        """
        addresses = await self._runtime.in_thread(lan_addresses)
        status = {**self._network.status(), "addresses": addresses}
        return {**status, "error": self._settings.problem} if self._settings.problem else status

    @operation
    async def configure(self, changes: Document) -> Document:
        """Save these keys of the network section and reload the file. If networking then fails, they stay saved."""
        async with self._configuring:
            keyring = self._network.keyring
            # Going back to the pinned name undoes a rename by hand.
            keep_name = bool(keyring.pairings) and changes.get("name", "") != keyring.pinned_name
            await self._settings.save(changes, keep_name=keep_name)
            await self._network.apply(self._settings.config.network)
        if self._settings.config.network.enabled and self._network.problem:
            raise BridgeError(f"The settings are saved, but networking did not start. {self._network.problem}")
        return await self.network()

    @operation
    async def pair(self) -> Document:
        """`{code, shortCode, expiresAt}`: the only answer that ever holds a secret of the link."""
        return await self._network.invite()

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
