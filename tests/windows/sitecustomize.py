"""Stand-ins for what Wine gets wrong in silence. `.ci/with-wine` has each Windows Python load this as it starts."""

import os

from agentbridge.system import births


def _symlink(*_, **__):
    """Wine's succeeds and makes nothing, so a test of a guard against links would prove nothing."""
    from tests.support.means import wine_lacks

    wine_lacks("symbolic links")


os.symlink = _symlink
# Wine gives a folder's last change as its time of creation, so its number alone must tell it from others.
births.birthmark = lambda path: str(os.stat(path).st_ino)
