"""Skipping tests that need something this machine lacks."""

import os
from unittest import SkipTest


def require(available, what):
    """Skip the test unless `available`. With AGENT_BRIDGE_NO_SKIPS=1, as in CI, fail it instead."""
    if available:
        return
    if os.environ.get("AGENT_BRIDGE_NO_SKIPS") == "1":
        raise AssertionError(f"needs {what}, and AGENT_BRIDGE_NO_SKIPS allows no skip")
    raise SkipTest(f"needs {what}")
