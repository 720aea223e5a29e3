"""Starting a process that is nobody's descendant, since clients end all of those when they quit."""

import os
import subprocess
import sys
from pathlib import Path

from agentbridge.system.files import open_private

# An agent's environment holds its API keys, and the broker outlives the agent. It gets only what Python needs.
_INHERITED = (
    *("HOME", "PATH", "LANG", "LC_ALL", "LC_CTYPE", "TMPDIR", "TZ", "USER", "LOGNAME"),
    *("SYSTEMROOT", "USERPROFILE", "USERNAME", "APPDATA", "LOCALAPPDATA", "TEMP", "TMP", "PATHEXT", "COMSPEC"),
)

# No handle can be handed out of a Windows job, so this opens the file itself, and gives the pid as its exit status.
_GO_BETWEEN = """
import subprocess as s, sys
with open(sys.argv[1], "ab") as complaints:
    child = s.Popen(sys.argv[2:], stdin=s.DEVNULL, stdout=s.DEVNULL, stderr=complaints)
sys.exit(child.pid)
"""


def start_detached(command: list[str], cwd: Path, complaints: Path) -> int:
    """Start `command` through a go-between that ends at once, and return its pid. Its stderr replaces `complaints`."""
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    with open(complaints, "wb", opener=open_private) as stderr:
        if sys.platform == "win32":
            from agentbridge.system.jobs import run_outside_job

            go_between = [sys.executable, "-I", "-S", "-c", _GO_BETWEEN, str(complaints), *command]
            pid = run_outside_job(go_between, cwd, environment)
        else:
            go_between = ["/bin/sh", "-c", '"$@" </dev/null >/dev/null & echo $!', "sh", *command]
            pid = int(
                subprocess.check_output(go_between, cwd=cwd, env=environment, stderr=stderr, start_new_session=True)
            )
    return pid


def is_running(pid: int) -> bool:
    """One that its parent has yet to reap has ended too."""
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
