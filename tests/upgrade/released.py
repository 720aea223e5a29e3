"""Brokers of the first release, taken from the repository's own history.

old = ReleasedBroker(self, "old").start()      # in all else a BrokerProcess
old.upgrade().start()                          # the same home under today's code
"""

import atexit
import functools
import io
import subprocess
import types
import zipfile
from pathlib import Path

from tests.support.means import require
from tests.support.processes import BrokerProcess, scratch_folder

COMMIT = "1a7453d"


@functools.cache
def _source():
    command = ["git", "archive", "--format=zip", COMMIT, "agentbridge", "twisted"]
    try:
        archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, check=True).stdout
    except OSError, subprocess.CalledProcessError:
        return None
    folder = scratch_folder(types.SimpleNamespace(addCleanup=atexit.register))
    zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
    return folder


class ReleasedBroker(BrokerProcess):
    def __init__(self, case, name, **options):
        require(_source(), f"git, and a clone that has commit {COMMIT}")
        super().__init__(case, name, **options)
        self.is_upgraded = False

    @property
    def environment(self):
        if self.is_upgraded:
            return super().environment
        # The release cannot run on the oldest SQLite, which a run of the tests may have preloaded.
        inherited = {name: value for name, value in super().environment.items() if name != "LD_PRELOAD"}
        return {**inherited, "PYTHONPATH": str(_source()), "PYTHONSAFEPATH": "1"}

    def upgrade(self):
        self.kill()
        self.is_upgraded = True
        return self
