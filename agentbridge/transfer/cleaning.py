"""Freeing the disk of transfers that ended long ago."""

import contextlib
import os
import shutil
from pathlib import Path

from agentbridge.errors import BridgeError
from agentbridge.transfer.workshop import Workshop
from agentbridge.wire.schema import UUID, Document


async def clean(shop: Workshop, before: float, inbox: bool, apply: bool) -> Document:
    history = shop.history
    old = [
        transfer
        for transfer in history.transfers.values()
        if transfer.ended and transfer.updated_at < before and not (transfer.farewell_due or transfer.notice_due)
    ]
    kept = history.foreign | (history.transfers.keys() - {transfer.id.lower() for transfer in old})
    states = [path for transfer in old for path in (history.folder(transfer), history.state_file(transfer))]

    def received() -> list[Path]:
        """Also folders whose history an earlier clean has removed."""
        folders = [path for path in shop.home.inbox.glob("*") if UUID.pattern.fullmatch(path.name)]
        return [path for path in folders if path.name.lower() not in kept and path.lstat().st_mtime * 1000 < before]

    await history.saving.all_done()
    try:
        folders = await shop.runtime.in_thread(received) if inbox else []
        state_bytes = await shop.runtime.in_thread(_sweep, states, apply)
        for transfer in old if apply else ():
            history.transfers.pop(transfer.id.lower(), None)
        inbox_bytes = await shop.runtime.in_thread(_sweep, folders, apply)
    except OSError as error:
        raise BridgeError(f"Cannot clean {error.filename}: {error.strerror}.") from None
    return {
        "transfers": {"count": len(old), "bytes": state_bytes},
        "inbox": {"count": len(folders), "bytes": inbox_bytes},
    }


def _sweep(paths: list[Path], remove: bool) -> int:
    size = 0
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            if path.is_dir() and not path.is_symlink():
                size += sum(os.lstat(f"{top}/{name}").st_size for top, _, names in os.walk(path) for name in names)
                if remove:
                    shutil.rmtree(path)
            else:
                size += path.lstat().st_size
                if remove:
                    path.unlink()
    return size
