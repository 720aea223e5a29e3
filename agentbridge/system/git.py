"""Running the user's own git. All of this blocks."""

import os
import re
import subprocess
import sys
from collections.abc import Container, Mapping

from agentbridge.errors import BridgeError
from agentbridge.text import one_line

# These say where git and its settings are. The other GIT_ variables, such as the GIT_DIR and GIT_INDEX_FILE that a
# hook is given, would point it at another repository or change what its commands mean.
_SETTINGS = ("GIT_CONFIG_", "GIT_ATTR_NOSYSTEM", "GIT_CEILING_DIRECTORIES", "GIT_EXEC_PATH")
# Reading an index starts the program that a repository names here. Before git 2.35.1, `false` was a program too.
_NO_MONITOR = ("-c", "core.fsmonitor=")
_COMPLAINT_LENGTH = 1000


class GitFailed(BridgeError):
    def __init__(self, status: int, complaint: str) -> None:
        super().__init__(f"git failed: {one_line(complaint[:_COMPLAINT_LENGTH]) or f'exit status {status}'}.")
        self.status = status
        self.complaint = complaint


class Git:
    """The git that `environment` leads to, by default this process's. It speaks English and asks no questions."""

    def __init__(self, environment: Mapping[str, str] = os.environ) -> None:
        self._program = _find(environment.get("PATH", os.defpath))
        self._environment = {
            **{name: value for name, value in environment.items() if name[:4] != "GIT_" or name.startswith(_SETTINGS)},
            "LANGUAGE": "en",
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_OPTIONAL_LOCKS": "0",
        }

    def require(self, major: int, minor: int) -> None:
        version = self.output("version").decode(errors="replace").strip()
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < (major, minor):
            raise BridgeError(f"This needs git {major}.{minor} or newer, and {self._program} is {version}. Update it.")

    def output(
        self,
        *arguments: str | os.PathLike[str],
        cwd: str | os.PathLike[str] | None = None,
        stdin: bytes = b"",
        environment: Mapping[str, str] | None = None,
    ) -> bytes:
        """What `run` wrote to stdout."""
        return self.run(*arguments, cwd=cwd, stdin=stdin, environment=environment).stdout

    def run(
        self,
        *arguments: str | os.PathLike[str],
        cwd: str | os.PathLike[str] | None = None,
        stdin: bytes = b"",
        environment: Mapping[str, str] | None = None,
        statuses: Container[int] = (0,),
        seconds: float | None = None,
    ) -> subprocess.CompletedProcess[bytes]:
        """`environment` is added as it is. An exit status that is not among `statuses` raises GitFailed."""
        if sys.platform == "win32":
            flags = subprocess.CREATE_NO_WINDOW
        else:
            flags = 0
        try:
            done = subprocess.run(
                [self._program, *_NO_MONITOR, *(("-C", cwd) if cwd else ()), *arguments],
                input=stdin,
                capture_output=True,
                env={**self._environment, **(environment or {})},
                timeout=seconds,
                creationflags=flags,
            )
        except OSError as error:
            raise BridgeError(f"Cannot run {self._program}: {error.strerror}.") from None
        except subprocess.TimeoutExpired:
            raise BridgeError(f"git did not finish within {seconds:g} s.") from None
        if done.returncode not in statuses:
            complaint = done.stderr.decode(errors="replace").strip().removeprefix("fatal: ").rstrip(".")
            raise GitFailed(done.returncode, complaint)
        return done


def _find(search_path: str) -> str:
    """Never in the current folder, where Windows and `shutil.which` there would look first."""
    for folder in filter(os.path.isabs, search_path.split(os.pathsep)):
        program = os.path.join(folder, "git.exe" if sys.platform == "win32" else "git")
        if os.path.isfile(program) and os.access(program, os.X_OK):
            return program
    raise BridgeError("This needs git, which is not on PATH. Install it from https://git-scm.com/downloads.")
