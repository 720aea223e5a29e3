"""One large file between two real processes, through kill -9 of either at random moments."""

import contextlib
import hashlib
import random
import types

from agentbridge.limits import GIB, MIB
from tests.support.processes import eventually, paired_processes, scratch_folder


def run(size=2 * GIB, kills=10, seed=1, bulk=True):
    """Return who was killed, having checked that the file arrived whole and never appeared in part."""
    chance = random.Random(seed)
    with contextlib.ExitStack() as stack:
        case = types.SimpleNamespace(addCleanup=stack.callback)
        desk, laptop = paired_processes(case, bulk=bulk)
        source = scratch_folder(case) / "large.bin"
        with source.open("wb") as file:
            for _ in range(size // MIB):
                file.write(chance.randbytes(MIB))
        id = laptop.call("send_files", to="desk/console", paths=[str(source)], cwd=str(source.parent))["id"]
        target = desk.home / "inbox" / id / source.name
        victims, midway = [], 0
        # Spread over the first part, since the transfer runs on while we look.
        for point in sorted(chance.randrange(size * 3 // 4) for _ in range(kills)):
            progress = eventually(lambda point=point: _running_past(laptop.call("transfer", id=id), point), 300)
            midway += progress["status"] == "running"
            victim = chance.choice([desk, laptop])
            victim.kill()
            assert not target.exists() or target.stat().st_size == size, "a partial file is in the inbox"
            victims.append(victim.start().name)
        outcome = laptop.call("transfer", id=id, wait=300)
        assert outcome["status"] == "completed", outcome
        assert _digest(target) == _digest(source), "the file differs"
        print(
            f"  {size // MIB:,} MiB arrived whole through {kills} kills, {midway} of them midway: {' '.join(victims)}"
        )
        return victims


def _running_past(progress, point):
    assert progress["status"] not in ("failed", "cancelled"), progress
    return progress if progress["status"] in ("running", "completed") and progress["bytes"] >= point else None


def _digest(path):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
