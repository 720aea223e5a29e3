"""Git commands with one repository, index and environment, which may run side by side."""

import functools
import os
import subprocess
from collections.abc import Iterable, Mapping
from typing import IO, Any

from agentbridge.errors import BridgeError
from agentbridge.system.git import Git, GitFailed

StrPath = str | os.PathLike[str]

# Enough for the entries of half a million files.
_MOST_OUTPUT = 128 << 20
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    # A received folder can be made to look like a bare repository, with settings of the sender's choosing.
    "safe.bareRepository=explicit",
    "core.longpaths=true",
)
_ENVIRONMENT = {"GIT_NO_REPLACE_OBJECTS": "1"}


class TooMuch(BridgeError):
    def __init__(self) -> None:
        super().__init__("This project has too many files. The most is about half a million.")


class Running:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process
        # What it wrote to stderr, once it has ended.
        self.complaint = b""

    def result(self, stdin: bytes | None = None, statuses: tuple[int, ...] = (0,)) -> bytes:
        with self._process as process:
            output, self.complaint = process.communicate(stdin)
        if process.returncode not in statuses:
            raise GitFailed.of(process.returncode, self.complaint)
        return output or b""

    def beginning(self, size: int) -> bytes:
        """Up to `size` bytes of the output, for a command that could go on for ever."""
        assert self._process.stdout and self._process.stderr
        with self._process as process:
            output = self._process.stdout.read(size)
            if len(output) == size:
                process.kill()
                return output
            self.complaint = self._process.stderr.read()
        if process.returncode:
            raise GitFailed.of(process.returncode, self.complaint)
        return output

    def bounded(self) -> bytes:
        output = self.beginning(_MOST_OUTPUT)
        if len(output) == _MOST_OUTPUT:
            raise TooMuch
        return output

    def fields(self) -> list[str]:
        """The output of a command that was given -z."""
        return os.fsdecode(self.bounded()).split("\0")[:-1]


class Commands:
    def __init__(
        self,
        git: Git,
        options: Mapping[str, Any],
        cwd: StrPath,
        settings: tuple[str, ...] = _SETTINGS,
        environment: Mapping[str, str] = _ENVIRONMENT,
    ) -> None:
        """`options` go to Popen."""
        self._git = git
        self._options = options
        self._cwd = cwd
        self._settings = settings
        self._environment = environment

    def using(self, *settings: str, cwd: StrPath | None = None, **environment: StrPath) -> Commands:
        added = {name: os.fspath(value) for name, value in environment.items()}
        return Commands(
            self._git, self._options, cwd or self._cwd, (*self._settings, *settings), {**self._environment, **added}
        )

    def start(self, *arguments: StrPath, stdin: int | IO[bytes] = subprocess.DEVNULL, stdout: Any = None) -> Running:
        settings = [word for setting in self._settings for word in ("-c", setting)]
        streams = {"stdin": stdin, "stdout": stdout or subprocess.PIPE, "stderr": subprocess.PIPE}
        return Running(
            self._git.start(
                *settings, *arguments, cwd=self._cwd, environment=self._environment, **streams, **self._options
            )
        )

    def output(self, *arguments: StrPath, stdin: bytes = b"", statuses: tuple[int, ...] = (0,)) -> bytes:
        return self.start(*arguments, stdin=subprocess.PIPE).result(stdin, statuses)

    def text(self, *arguments: StrPath, stdin: bytes = b"", statuses: tuple[int, ...] = (0,)) -> str:
        return os.fsdecode(self.output(*arguments, stdin=stdin, statuses=statuses)).removesuffix("\n")


def terminated(lines: Iterable[str], end: str = "\0") -> bytes:
    return os.fsencode("".join(line + end for line in lines))


def recent_git() -> Git:
    git = Git()
    _require_recent(os.environ.get("PATH"))
    return git


@functools.cache
def _require_recent(search_path: str | None) -> None:
    """For `merge-tree --write-tree`."""
    Git().require(2, 38)
