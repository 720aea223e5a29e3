"""A repository that someone works in, and our two ways to get its working tree applied on the other PC."""

import re
import shutil
import time
from pathlib import Path
from typing import NamedTuple

import attrs

from benchmarks.bench import Bench
from benchmarks.couriers import PAUSE_SECONDS
from benchmarks.inputs import Source
from benchmarks.processes import Failed, output_of
from benchmarks.tools.mcp import McpServer
from benchmarks.tools.ours import Ours

_EDITED_FILES = 3
_EDITED_LINES = 5


class Project:
    """`source` is its working tree as it stands. Its objects are packed, as after a clone."""

    def __init__(self, bench: Bench, files: Source, commits: int) -> None:
        self.source = attrs.evolve(files, path=bench.folder() / files.path.name)
        self._chance = bench.inputs.chance("edits")
        self._names = sorted(files.digests)
        shutil.copytree(files.path, self.source.path)
        self._git("init", "--initial-branch", "main")
        self._git("add", "--all")
        for number in range(commits):
            self.edit()
            self._git("commit", "--all", "--quiet", "--message", f"Change {number}")
        self._git("gc", "--quiet")

    def edit(self) -> None:
        """Put a few new lines into each of three files."""
        names = self._chance.sample(self._names, min(_EDITED_FILES, len(self._names)))
        paths = [self.source.path.parent / name for name in names]
        for path in paths:
            lines = path.read_bytes().splitlines(keepends=True)
            place = self._chance.randint(0, len(lines))
            lines[place:place] = [b"limit = %d\n" % self._chance.getrandbits(64) for _ in range(_EDITED_LINES)]
            path.write_bytes(b"".join(lines))
        self.source = self.source.reread(paths)

    def _git(self, *arguments: str) -> None:
        settings = ["-c", "user.name=Bench", "-c", "user.email=bench@example.invalid", "-c", "gc.auto=0"]
        output_of("git", *settings, *arguments, cwd=self.source.path)


class Trip(NamedTuple):
    """Seconds."""

    whole: float
    applying: float


class Commands:
    name = "commands"

    def __init__(self, ours: Ours) -> None:
        self._ours = ours

    def carry(self, project: Path, copy: Path) -> Trip:
        sending, sent = self._ours.sender.run("send-project", "receiver/console", project)
        applying, _ = self._ours.receiver.run("apply", sent["id"], copy)
        return Trip(sending + applying, applying)


class McpTools:
    """The recipient waits for mail, and applies what the notice names."""

    name = "tools"

    def __init__(self, bench: Bench, ours: Ours) -> None:
        self._writer = McpServer(bench, ours.sender, "writer")
        self._reader = McpServer(bench, ours.receiver, "reader")
        ours.sender.await_peer("receiver/reader")

    def carry(self, project: Path, copy: Path) -> Trip:
        waiting = self._reader.call("wait_for_message")
        time.sleep(PAUSE_SECONDS)
        began = time.perf_counter()
        sending = self._writer.call("send_project", to="receiver/reader", path=str(project))
        notice = self._reader.text(waiting)
        if not (id := re.search(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", notice.partition("apply_project")[2])):
            raise Failed(f"no project was announced: {notice} The sender was told: {self._writer.text(sending)}")
        applying, _ = self._reader.run("apply_project", id=id[0], into=str(copy))
        whole = time.perf_counter() - began
        self._writer.text(sending)
        return Trip(whole, applying)
