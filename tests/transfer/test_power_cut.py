"""The receiver is stopped before each thing that it does to the disk, and loses what it had not synced."""

import itertools
import os
import shutil
from pathlib import Path

from twisted.trial.unittest import SynchronousTestCase

from agentbridge.home import Home
from agentbridge.limits import CHUNK_BYTES
from agentbridge.system import files
from agentbridge.transfer.engine import journal
from agentbridge.transfer.engine.digests import Blake3Tally, Sha256Tally
from agentbridge.transfer.engine.readback import ReadBack
from agentbridge.transfer.engine.reader import Reader
from agentbridge.transfer.engine.resume import Resume
from agentbridge.transfer.engine.staging import Staging
from agentbridge.transfer.sources.scan import scan
from agentbridge.transfer.sources.selection import Selection
from tests.support.processes import scratch_folder
from tests.transfer.support import noise, read_tree, write_tree

TREE = {"app": None, "app/a": b"a", "app/b": noise(2 * CHUNK_BYTES + 9), "app/c": None, "app/d": None, "app/d/e": b""}
STEPS = [(files, "write_all"), (journal, "append"), (ReadBack, "read_on"), (os, "link"), (os, "unlink"), (os, "mkdir")]


class PowerCut(BaseException):
    pass


class Disk:
    """Remembers what has been synced under `root`: each file's content, and each folder's entries."""

    def __init__(self, root):
        self.root = root
        self.contents = {}
        self.entries = {}
        self.sync([], [root])

    def sync(self, paths, folders):
        self.contents |= {os.stat(path).st_ino: Path(path).read_bytes() for path in paths}
        self.entries |= {Path(folder): self._list(folder) for folder in folders}

    def after_power_cut(self, copy, keeps_entries_of):
        """Rebuild it in `copy`. Unsynced content is lost, and so are unsynced entries, but in the folders named."""
        made = {}

        def rebuild(folder, target):
            target.mkdir()
            lucky = folder.relative_to(self.root).parts[:1] in [(name,) for name in keeps_entries_of]
            lucky |= folder == self.root and "inbox" in keeps_entries_of
            for name, inode in (self._list(folder) if lucky else self.entries.get(folder, {})).items():
                if inode is None:
                    rebuild(folder / name, target / name)
                elif inode in made:
                    os.link(made[inode], target / name)
                else:
                    made[inode] = target / name
                    made[inode].write_bytes(self.contents.get(inode, b""))

        rebuild(self.root, copy)

    def _list(self, folder):
        return {entry.name: None if entry.is_dir() else entry.inode() for entry in os.scandir(folder)}


class PowerCutTests(SynchronousTestCase):
    def setUp(self):
        self.scratch = scratch_folder(self)
        source = write_tree(self.scratch / "source", TREE)
        self.scan, _ = scan(Selection([str(source / "app")]), Home(self.scratch), 100, lambda: True)
        self.steps_left = -1
        for owner, name in STEPS:
            self.patch(owner, name, self.interruptible(getattr(owner, name)))
        self.patch(files, "sync", self.interruptible(lambda *synced: self.disk.sync(*synced)))

    def interruptible(self, step):
        def interrupted(*args, **kwargs):
            self.steps_left -= 1
            if not self.steps_left:
                raise PowerCut
            return step(*args, **kwargs)

        return interrupted

    def receive(self, root, tally, acknowledged):
        """Run a transfer to its end, noting in `acknowledged` how far each file was said to be safe."""
        self.disk = Disk(root)
        staging = Staging(root / "staging", root / "inbox/id", self.scan.manifest, tally)
        resume = staging.recover()
        for entry, end in acknowledged.items():
            self.assertTrue(resume.published[entry] or resume.offsets.get(entry, -1) >= end, "lost after its ack")
        reader = Reader(self.scan, resume, tally)
        while not reader.done:
            written = staging.write(reader.read(CHUNK_BYTES))
            staging.commit(written)
            acknowledged |= {each.entry: each.end for each in written}

    def survives(self, tally, keeps_entries_of):
        """With None the broker alone is killed, and the disk loses nothing."""
        for step in itertools.count(1):
            root, acknowledged = write_tree(self.scratch / "home", {"staging": None}), {}
            self.steps_left = step
            try:
                self.receive(root, tally, acknowledged)
                finished = True
            except PowerCut:
                finished = False
            self.steps_left = -1
            survivor = root if keeps_entries_of is None else self.scratch / "survivor"
            if keeps_entries_of is not None:
                self.disk.after_power_cut(survivor, keeps_entries_of)
            left = read_tree(survivor / "inbox/id")
            self.assertEqual(left, TREE if finished else {path: TREE[path] for path in left}, f"at step {step}")
            self.receive(survivor, tally, acknowledged)
            self.assertEqual(read_tree(survivor / "inbox/id"), TREE, f"at step {step}")
            self.assertEqual(os.listdir(survivor / "staging"), ["journal"])
            for folder in {root, survivor}:
                shutil.rmtree(folder)
            if finished:
                self.assertGreater(step, 25)
                return

    def test_a_killed_broker(self):
        self.survives(Blake3Tally, None)

    def test_all_that_was_not_synced_is_lost(self):
        for tally in Blake3Tally, Sha256Tally:
            self.survives(tally, [])

    def test_some_folders_reached_the_disk_early(self):
        for lucky in ["inbox"], ["staging"], ["inbox", "staging"]:
            self.survives(Blake3Tally, lucky)

    def test_offsets_from_a_receiver_are_checked(self):
        manifest = self.scan.manifest
        for offsets, fits in [
            ({2: CHUNK_BYTES}, True),
            ({2: 5}, False),
            ({1: 2}, False),
            ({0: 1}, False),
            ({9: 1}, False),
        ]:
            self.assertEqual(Resume(bytes(6), offsets).fits(manifest), fits, offsets)
