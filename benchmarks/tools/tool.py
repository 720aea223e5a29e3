"""What every tool offers."""

import re
import shutil
from pathlib import Path
from typing import ClassVar, NamedTuple

from benchmarks.inputs import Source
from benchmarks.processes import output_of


class Delivery(NamedTuple):
    seconds: float
    copy: Path


class Program:
    """Something installed. Making one, from a `Bench`, starts whatever servers it needs."""

    name: ClassVar[str]
    # How it is run, for the report.
    method: ClassVar[str]
    commands: ClassVar[tuple[str, ...]]
    version_command: ClassVar[tuple[str, ...]]

    @classmethod
    def absent(cls) -> str | None:
        """The name of something that it needs and this machine lacks."""
        return next((command for command in cls.commands if not shutil.which(command)), None)

    @classmethod
    def version(cls) -> str:
        found = re.search(r"\d+\.\d[\w.]*", output_of(*cls.version_command))
        return f"{Path(cls.version_command[0]).name} {found[0] if found else 'of unknown version'}"


class Tool(Program):
    def send(self, source: Source) -> Delivery:
        """Copy `source` to a place that has never held it."""
        raise NotImplementedError
