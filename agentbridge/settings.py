"""The settings that a running broker goes by."""

from collections.abc import Callable
from pathlib import Path

from agentbridge import config
from agentbridge.errors import BridgeError
from agentbridge.runtime import Runtime
from agentbridge.wire.schema import Document


class Settings:
    def __init__(self, path: Path, runtime: Runtime) -> None:
        self.config = config.Config()
        # Why the file could not be loaded. While this is set, `config` is a guess.
        self.problem: str | None = None
        self.on_change: list[Callable[[], object]] = []
        self._path = path
        self._runtime = runtime

    async def load(self) -> None:
        try:
            self.config = await self._runtime.in_thread(config.load, self._path)
            if self.config.network.enabled:
                await self.save({}, keep_name=False)
        except BridgeError as error:
            # We cannot tell whether the file turns waking off, so assume that it does.
            self.config = config.Config(wake=config.WakeSettings(enabled=False))
            self.problem = str(error)

    async def preview(self, changes: Document, *, keep_name: bool) -> config.Config:
        return await self._runtime.in_thread(config.preview, self._path, changes, keep_name=keep_name)

    async def save(self, changes: Document, *, keep_name: bool, wake: bool | None = None) -> None:
        self.config = await self._runtime.in_thread(
            config.save_network, self._path, changes, keep_name=keep_name, wake=wake
        )
        self.problem = None
        for notify in self.on_change:
            notify()
