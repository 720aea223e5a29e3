"""Running the user's own git. All of this blocks."""

import os
import re
import subprocess
import sys
from collections.abc import Container, Mapping
from typing import Any, Self

from agentbridge.errors import BridgeError
from agentbridge.text import one_line

# A pathspec that matches nothing. Without one at the top, `ls-files` in a subfolder forgets the rest of the index, and
# with it any .gitignore further up that a sparse checkout does not show.
WHOLE_INDEX = ":/.git"

# These say where git and its settings are. The other GIT_ variables, such as the GIT_DIR and GIT_INDEX_FILE that a
# hook is given, would point it at another repository or change what its commands mean.
_SETTINGS = ("GIT_CONFIG_", "GIT_ATTR_NOSYSTEM", "GIT_CEILING_DIRECTORIES", "GIT_EXEC_PATH")
# Reading an index starts the program that a repository names here. Before git 2.35.1, `false` was a program too.
_NO_MONITOR = ("-c", "core.fsmonitor=")
_COMPLAINT_LENGTH = 1000
_UNFETCHED = "This partial clone lacks a file that git needs. Fetch it with `git sparse-checkout add FOLDER`."
# What decides which git runs, and what it ignores.
_PLACES = (
    *("PATH", "HOME", "XDG_CONFIG_HOME", "USERPROFILE", "HOMEDRIVE", "HOMEPATH", "DEVELOPER_DIR"),
    *("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_CEILING_DIRECTORIES"),
)
# Other keys that are set through the environment can hold a password.
_KEYS = ("core.excludesfile", "core.ignorecase", "safe.directory", "include.", "includeif.")


class GitFailed(BridgeError):
    def __init__(self, status: int, complaint: str) -> None:
        said = f"git failed: {one_line(complaint[:_COMPLAINT_LENGTH]) or f'exit status {status}'}."
        super().__init__(_UNFETCHED if complaint.startswith("transport '") else said)
        self.status = status
        self.complaint = complaint

    @classmethod
    def of(cls, status: int, stderr: bytes) -> Self:
        return cls(status, stderr.decode(errors="replace").strip().removeprefix("fatal: ").rstrip("."))


class Git:
    """The git that `environment` leads to, by default this process's. It speaks English, and asks nobody anything."""

    def __init__(self, environment: Mapping[str, str] = os.environ) -> None:
        self._program = _find(environment.get("PATH", os.defpath))
        self._environment = {
            **{name: value for name, value in environment.items() if name[:4] != "GIT_" or name.startswith(_SETTINGS)},
            "LANGUAGE": "en",
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_OPTIONAL_LOCKS": "0",
            # A partial clone would fetch what it lacks, through whichever program its settings name. With
            # GIT_NO_LAZY_FETCH instead, git passes over a .gitignore that it lacks without a word.
            "GIT_ALLOW_PROTOCOL": "none",
        }

    @classmethod
    def with_settings(cls, given: list[str]) -> Self:
        """As another process would run it, given its `settings`. With none, as this one does."""
        theirs = {name: value for name, _, value in (each.partition("=") for each in given) if _is_setting(name)}
        ours = {name: value for name, value in os.environ.items() if not (theirs and _is_setting(name))}
        return cls(ours | theirs)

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
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with self.start(*arguments, cwd=cwd, environment=environment, **pipes) as process:
            try:
                stdout, stderr = process.communicate(stdin, seconds)
            except subprocess.TimeoutExpired:
                raise BridgeError(f"git did not finish within {seconds:g} s.") from None
            finally:
                # Unlike killing it, this lets git remove its lock files.
                process.terminate()
        if process.returncode not in statuses:
            raise GitFailed.of(process.returncode, stderr)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def start(
        self,
        *arguments: str | os.PathLike[str],
        cwd: str | os.PathLike[str] | None = None,
        environment: Mapping[str, str] | None = None,
        **options: Any,
    ) -> subprocess.Popen[bytes]:
        """For a caller that streams. `options` go to Popen."""
        if sys.platform == "win32":
            options["creationflags"] = subprocess.CREATE_NO_WINDOW
        command = [self._program, *_NO_MONITOR, *(("-C", cwd) if cwd else ()), *arguments]
        try:
            return subprocess.Popen(command, env={**self._environment, **(environment or {})}, **options)
        except OSError as error:
            raise BridgeError(f"Cannot run {self._program}: {error.strerror}.") from error


def require_all_rules(stderr: bytes) -> None:
    """For a listing that has succeeded. Ignore rules that git could not read would let secrets through."""
    for line in stderr.decode(errors="replace").splitlines():
        if line.startswith("warning: unable to access"):
            raise BridgeError(f"git is {one_line(line.removeprefix('warning: '))}. Put that right, then try again.")
        if line.startswith("fatal: transport"):
            raise BridgeError(_UNFETCHED)


def settings(environment: Mapping[str, str] = os.environ) -> list[str]:
    """What the broker needs, as NAME=VALUE, to ignore what this process's git does. It fails if there is no git."""
    _find(environment.get("PATH", os.defpath))
    lines = [f"{name}={environment[name]}" for name in _PLACES if name in environment]
    count = environment.get("GIT_CONFIG_COUNT", "")
    kept = 0
    for number in range(min(int(count), len(environment)) if count.isdecimal() else 0):
        key, value = (environment.get(f"GIT_CONFIG_{part}_{number}", "") for part in ("KEY", "VALUE"))
        if key.lower().startswith(_KEYS):
            lines += [f"GIT_CONFIG_KEY_{kept}={key}", f"GIT_CONFIG_VALUE_{kept}={value}"]
            kept += 1
    return [*lines, f"GIT_CONFIG_COUNT={kept}"]


def _is_setting(name: str) -> bool:
    return name in _PLACES or name.startswith("GIT_CONFIG_")


def _find(search_path: str) -> str:
    """Never in the current folder, where Windows and `shutil.which` there would look first."""
    for folder in filter(os.path.isabs, search_path.split(os.pathsep)):
        program = os.path.join(folder, "git.exe" if sys.platform == "win32" else "git")
        if os.path.isfile(program) and os.access(program, os.X_OK):
            return program
    raise BridgeError("This needs git, which is not on PATH. Install it from https://git-scm.com/downloads.")
