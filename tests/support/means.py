"""Skipping tests that need something this machine lacks. Call these first in a test, or in `setUp`."""

import ctypes
import os
import sys
from unittest import SkipTest

ON_WINDOWS = sys.platform == "win32"
UNDER_WINE = ON_WINDOWS and hasattr(ctypes.CDLL("ntdll"), "wine_get_version")


def require(available, what):
    """For what could be installed or allowed. With AGENT_BRIDGE_NO_SKIPS=1, as in CI, its lack fails the test."""
    if available:
        return
    if os.environ.get("AGENT_BRIDGE_NO_SKIPS") == "1":
        raise AssertionError(f"needs {what}, and AGENT_BRIDGE_NO_SKIPS allows no skip")
    raise SkipTest(f"needs {what}")


def windows_lacks(what):
    """Skip the test on Windows, which has no such thing as `what`."""
    if ON_WINDOWS:
        raise SkipTest(f"Windows lacks {what}")


def wine_lacks(what):
    """Skip the test under Wine, though it should pass on Windows itself."""
    if UNDER_WINE:
        raise SkipTest(f"Wine lacks {what}")
