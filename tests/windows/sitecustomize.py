"""Stand-ins for what Wine only pretends to do. `.ci/with-wine` has each Windows Python load this as it starts."""

import _winapi
import contextlib
import os
import sys


def _symlink(*_, **__):
    """Wine's succeeds and makes nothing, so a test of a guard against links would prove nothing."""
    from tests.support.means import wine_lacks

    wine_lacks("symbolic links")


os.symlink = _symlink
# Calling it aborts Wine 8, and shutil does without it.
del _winapi.CopyFile2

# The released code, which tests/upgrade runs, has no such module.
with contextlib.suppress(ImportError):
    from agentbridge.system import births

    # Wine gives a folder's last change as its time of creation, so its number alone must tell it from others.
    births.birthmark = lambda path: str(os.stat(path).st_ino)

if "twisted.trial" in sys.orig_argv:
    import subprocess

    from agentbridge.system import files

    # Wine's icacls does nothing, and starting it would be half of a test's time. Brokers that are processes still do.
    files.require_private = os.lstat
    # Nor has it a window to hide, and a console for each call of git would be the other half.
    subprocess.CREATE_NO_WINDOW = 0
