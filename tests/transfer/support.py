"""Sample trees, and a way to hold a transfer still at a known point."""

import os
import random
import threading
from pathlib import Path

from agentbridge.client import FINAL_STATUSES
from agentbridge.limits import CHUNK_BYTES, MIB
from agentbridge.transfer.engine.reader import Reader
from agentbridge.transfer.engine.staging import Staging
from tests.support.brokers import BrokerCase
from tests.support.processes import scratch_folder


def noise(size):
    return random.Random(size).randbytes(size)


def awkward_tree():
    """None stands for a folder. The large file comes after a small one, and takes several reads."""
    return {
        "app": None,
        "app/a-note.txt": b"first\n",
        "app/big.bin": noise(3 * MIB + 1000),
        "app/empty": None,
        "app/empty.txt": b"",
        "app/nested": None,
        "app/nested/Größe 日本語 🙂.txt": "Grüße\n".encode(),
        "app/nested/one-chunk.bin": noise(CHUNK_BYTES),
    }


def write_tree(root, tree):
    for path, content in tree.items():
        target = Path(root, path)
        (target if content is None else target.parent).mkdir(parents=True, exist_ok=True)
        if content is not None:
            target.write_bytes(content)
    return Path(root)


def read_tree(root):
    paths = (Path(top, name) for top, folders, files in os.walk(root) for name in folders + files)
    return {path.relative_to(root).as_posix(): None if path.is_dir() else path.read_bytes() for path in paths}


def files_in(root):
    return sorted(path for path, content in read_tree(root).items() if content is not None)


class Gate:
    """Lets each reader through once, and then holds it until opened."""

    def __init__(self, case):
        self._open = threading.Event()
        read, seen = Reader.read, set()

        def gated(reader, most_bytes):
            if reader in seen:
                self._open.wait()
            seen.add(reader)
            return read(reader, most_bytes)

        case.patch(Reader, "read", gated)
        case.addCleanup(self.open)

    def open(self):
        self._open.set()


class TransferCase(BrokerCase):
    """`laptop` sends, or serves a fetch, and `desk` receives."""

    network = ()

    async def setUp(self):
        super().setUp()
        self.source = scratch_folder(self)
        await self.pair()
        self.tree = awkward_tree()
        write_tree(self.source, self.tree)

    async def pair(self):
        self.desk, self.laptop = await self.paired(**dict(self.network))

    async def apart(self):
        """`desk` goes to sleep."""
        await self.desk.stop()
        await self.until(lambda: self.laptop.idle)

    async def together(self):
        await self.desk.start()
        await self.reconnected(self.laptop, self.desk)

    async def send(self, *paths, to="desk/console", session=None, sender=None, **options):
        sender = sender or self.laptop
        started = await sender.send_files(
            session or sender.console, to, list(paths or ["app"]), str(self.source), **options
        )
        return started["id"]

    async def progress(self, pc, id):
        return next((each for each in (await pc.transfers())["transfers"] if each["id"] == id), {})

    async def reaches(self, pc, id, *statuses, step=0):
        async def there():
            progress = await self.progress(pc, id)
            return progress if progress.get("status") in (*statuses, *FINAL_STATUSES) else None

        progress = await self.until(there, step)
        self.assertIn(progress["status"], statuses, progress)
        return await pc.transfer(id)

    async def fails(self, id, *words, pc=None):
        error = (await self.reaches(pc or self.laptop, id, "failed"))["error"]
        for word in words:
            self.assertIn(word, error)
        return error

    async def arrives(self, id, tree=None, step=0):
        await self.reaches(self.laptop, id, "completed", step=step)
        await self.reaches(self.desk, id, "completed")
        self.assertEqual(read_tree(self.inbox(id)), self.tree if tree is None else tree)

    async def halfway(self, id):
        """With a Gate: wait until all that was let through is acknowledged, which is the note and part of big.bin."""

        async def acknowledged():
            sent, received = await self.progress(self.laptop, id), await self.progress(self.desk, id)
            return sent.get("bytes", 0) > CHUNK_BYTES and sent["bytes"] == received["bytes"] and sent["files"]

        await self.until(acknowledged)
        await self.until(lambda: not self.laptop.transfer_service.channel.open_requests)
        return (await self.progress(self.desk, id))["bytes"]

    def inbox(self, id):
        return self.desk.home.inbox / id

    def cut_link(self):
        for link in list(self.desk._network.switchboard.links.values()):
            link.close("the test cut it")

    def count_written(self):
        """A list that gains the length of each piece that the receiver writes from now on."""
        lengths, write = [], Staging.write

        def counting(staging, pieces):
            pieces = list(pieces)
            lengths.extend(len(piece.data) for piece in pieces)
            return write(staging, pieces)

        self.patch(Staging, "write", counting)
        return lengths


class ProxiedCase(TransferCase):
    async def pair(self):
        self.desk, self.laptop, self.proxy = await self.paired_through_proxy(**dict(self.network))


def in_both_dialects(behaviour):
    """Two test cases from one set of tests."""
    dialects = {"Bulk": True, "Stream": False}
    return [
        type(
            f"{behaviour.__name__}{name}Tests",
            (behaviour, TransferCase),
            {"network": (("bulk", bulk),), "__module__": behaviour.__module__},
        )
        for name, bulk in dialects.items()
    ]
