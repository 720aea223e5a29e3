"""Runs the suite in namespaces of its own, and removes whatever it leaves."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import options
from benchmarks.processes import wait_until
from benchmarks.results import progress

# sshd needs /run/sshd. Without a resolv.conf, a tool that looks up its public relay can only ask loopback.
_FURNISH = """
set -e
ip link set lo up
mount -t tmpfs -o mode=755 none /run
mkdir /run/sshd
[ ! -e /etc/resolv.conf ] || mount --bind /dev/null /etc/resolv.conf
exec "$@"
"""


def main() -> int:
    chosen = options.parse(sys.argv[1:])
    if sys.platform != "linux":
        sys.exit("The benchmark needs Linux, for its network namespace.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    scratch = Path(tempfile.mkdtemp(prefix="bench-", dir=chosen.scratch)).resolve()
    try:
        environment = _environment(scratch)
        if subprocess.run(_isolated("true"), env=environment).returncode:
            sys.exit("The benchmark needs unshare, iproute2 and the right to make namespaces. Try it as root.")
        suite = _isolated(sys.executable, "-m", "benchmarks.suite", str(scratch), *sys.argv[1:])
        return subprocess.run(suite, env=environment).returncode
    except KeyboardInterrupt:
        return 130
    finally:
        progress(f"Removing {scratch}.")
        wait_until(lambda: _remove(scratch), f"{scratch} to be removed")


def _isolated(*command: str) -> list[str]:
    """The process namespace ends every server with the suite, however that ends."""
    unprivileged = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
    namespaces = ["--net", "--mount", "--pid", "--mount-proc", "--kill-child", *unprivileged]
    return ["unshare", *namespaces, "sh", "-c", _FURNISH, "sh", *command]


def _environment(scratch: Path) -> dict[str, str]:
    """Nothing else is inherited, so no proxy, ssh agent or Python setting of the caller's colours the figures."""
    home = scratch / "home"
    home.mkdir()
    path = os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])
    return {"PATH": path, "HOME": str(home), "TMPDIR": str(scratch), "LANG": "C.UTF-8"}


def _remove(folder: Path) -> bool:
    """After an interruption, a dying process may still be writing there."""
    shutil.rmtree(folder, ignore_errors=True)
    return not folder.exists()


if __name__ == "__main__":
    sys.exit(main())
