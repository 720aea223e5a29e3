"""Faults of a broker's storage that pass."""

import contextlib
import sqlite3
import subprocess

from agentbridge import database
from tests.support.means import require, windows_lacks


def sql(pc, statement):
    return pc._database.run(lambda db: db.execute(statement).fetchall())


@contextlib.contextmanager
def locked(case, pc):
    """Another program holds the database, for longer than the broker waits."""
    case.patch(database, "LOCK_SECONDS", 0)
    sql(pc, "PRAGMA busy_timeout = 0")
    with contextlib.closing(sqlite3.connect(pc.home.database)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


def mount_small_disk(case, folder, mebibytes):
    """Move what `folder` holds onto a file system of that size."""
    windows_lacks("tmpfs")
    kept = folder.rename(folder.with_name("kept"))
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={mebibytes}m,mode=700", "tmpfs", folder]
    require(not subprocess.run(mount, capture_output=True).returncode, "to mount a tmpfs")
    case.addCleanup(subprocess.run, ["umount", "--lazy", folder], check=True)
    subprocess.run(["cp", "-a", f"{kept}/.", folder], check=True)


def fill(folder):
    """Take every free byte, and return the file that has them."""
    hog = folder / "hog"
    with contextlib.suppress(OSError), hog.open("ab", buffering=0) as file:
        while True:
            file.write(bytes(65536))
    return hog
