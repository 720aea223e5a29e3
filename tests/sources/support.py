"""Listing real folders, with no broker."""

from twisted.trial.unittest import SynchronousTestCase

from agentbridge.home import Home
from agentbridge.transfer.faults import Fault
from agentbridge.transfer.sources.scan import scan
from agentbridge.transfer.sources.selection import Selection
from agentbridge.wire.manifest import BULK_BOUNDS, FOLDER
from tests.support.processes import scratch_folder
from tests.transfer.support import write_tree


class ScanCase(SynchronousTestCase):
    git_settings = ()

    def setUp(self):
        self.root = scratch_folder(self)

    def make(self, *paths, **contents):
        write_tree(self.root, dict.fromkeys(paths, b"x") | contents)

    def select(self, paths, cwd="", exclude=(), gitignore=False, skip_unsafe=False):
        return Selection.of(paths, str(self.root / cwd), list(exclude), gitignore, skip_unsafe, self.git_settings)

    def walk(self, *paths, most=1000, **options):
        """The files that would go. `sources` then has where each is read from, and `skipped` what was left out."""
        selection = self.select(list(map(str, paths)), **options)
        found, self.skipped = scan(selection, Home(self.root / "home"), most, lambda: True)
        found.manifest.check(BULK_BOUNDS)
        files = [entry for entry, size in enumerate(found.manifest.sizes) if size != FOLDER]
        self.sources = [self.root.joinpath(*found.source(entry)) for entry in files]
        return [found.manifest.paths[entry] for entry in files]

    def refusal(self, *paths, **options):
        return self.assertRaises(Fault, self.walk, *paths, **options).local
