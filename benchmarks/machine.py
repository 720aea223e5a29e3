"""The hardware line."""

import os
import platform
import re
from pathlib import Path

import psutil


def describe(scratch: Path) -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    mounts = [mount for mount in psutil.disk_partitions(all=True) if scratch.is_relative_to(mount.mountpoint)]
    filesystem = max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB of memory, {filesystem}, Linux {platform.release()}, "
        f"Python {platform.python_version()}; load average {os.getloadavg()[0]:.1f} at the start"
    )
