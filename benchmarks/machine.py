"""The hardware line."""

import os
import platform
import re
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.inputs import GIB, MIB

_PROBE_MIB = 256


def describe(scratch: Path) -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    mounts = [mount for mount in psutil.disk_partitions(all=True) if scratch.is_relative_to(mount.mountpoint)]
    filesystem = max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{psutil.virtual_memory().total / GIB:.0f} GiB of memory, "
        f"{filesystem} that writes and syncs {_disk_rate(scratch):,.0f} MiB/s, Linux {platform.release()}, "
        f"Python {platform.python_version()}; load average {os.getloadavg()[0]:.1f} at the start"
    )


def _disk_rate(scratch: Path) -> float:
    """In MiB/s. It bounds the tools that sync and not the others, so their ratios depend on it."""
    block = os.urandom(MIB)
    os.sync()
    with tempfile.TemporaryFile(dir=scratch, buffering=0) as file:
        began = time.perf_counter()
        for _ in range(_PROBE_MIB):
            file.write(block)
        os.fsync(file.fileno())
        return _PROBE_MIB / (time.perf_counter() - began)
