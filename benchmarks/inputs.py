"""What is sent, generated from a seed, and the check that it arrived."""

import os
import random
import shutil
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path

import attrs
from blake3 import blake3

from benchmarks.processes import Failed

MIB = 2**20
GIB = 2**30

_BLOCK_BYTES = 4 * MIB
_FILES_PER_FOLDER = 100


@attrs.frozen
class Source:
    """A file or a tree."""

    label: str
    path: Path
    digests: dict[str, bytes]
    bytes: int

    @property
    def files(self) -> int:
        return len(self.digests)

    def warm(self) -> None:
        """Bring it into the page cache, whatever the previous tool did with it."""
        for path in files_in(self.path):
            for _ in _blocks(path):
                pass

    def check(self, copy: Path) -> None:
        arrived = _digests(copy)
        if wrong := sorted({name for name, _ in arrived.items() ^ self.digests.items()}):
            raise Failed(f"{len(wrong)} missing, extra or different in the copy of {self.label}, such as {wrong[0]}")


class Inputs:
    """Each input is made once, and depends only on the seed, the scale and its name."""

    def __init__(self, folder: Path, seed: int, scale: float) -> None:
        self._folder = folder
        self._seed = seed
        self._scale = scale
        self._made: dict[str, Source] = {}
        folder.mkdir()

    def scaled(self, amount: int) -> int:
        return max(1, round(amount * self._scale))

    def chance(self, purpose: str) -> random.Random:
        return random.Random(f"{self._seed} {purpose}")

    def big_file(self, size: int = GIB, number: int = 0) -> Source:
        """Incompressible. Files of one size differ by `number`."""
        size = self.scaled(size)
        label = f"{size / GIB:.3g} GiB file" if size >= GIB else f"{size / MIB:.4g} MiB file"
        return self._source(f"file-{size}-{number}", label, lambda path: self._write_noise(path, size))

    def small_file(self) -> Source:
        return self._source("small-file", "one 2 kB file", lambda path: self._write_noise(path, 2000))

    def small_files(self, count: int = 4000) -> Source:
        count = self.scaled(count)

        def write(root: Path) -> None:
            chance = self.chance(root.name)
            for number in range(count):
                folder = root / f"folder-{number // _FILES_PER_FOLDER}"
                folder.mkdir(parents=True, exist_ok=True)
                (folder / f"{chance.getrandbits(32):08x}-{number}").write_bytes(
                    chance.randbytes(chance.randint(200, 8000))
                )

        return self._source(f"tree-{count}", f"{count:,} files of 0.2-8 kB", write)

    def library(self) -> Source:
        """This Python's standard library, without bytecode, build files or installed packages."""
        original = Path(sysconfig.get_path("stdlib"))

        def is_wanted(path: Path) -> bool:
            parts = path.relative_to(original).parts
            return not (parts[0].startswith(("site-packages", "config-")) or "__pycache__" in parts)

        def write(root: Path) -> None:
            paths = sorted(path for path in files_in(original) if is_wanted(path) and not path.is_symlink())
            for path in self.chance(root.name).sample(paths, min(len(paths), self.scaled(len(paths)))):
                copy = root / path.relative_to(original)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)

        source = self._source("library", "Python library", write)
        return attrs.evolve(source, label=f"{source.label} ({source.files:,} files, {source.bytes / MIB:.0f} MiB)")

    def discard(self, source: Source) -> None:
        """Free the disk that a big file takes."""
        del self._made[source.path.name]
        source.path.unlink()

    def _source(self, name: str, label: str, write: Callable[[Path], None]) -> Source:
        if name not in self._made:
            path = self._folder / name
            write(path)
            self._made[name] = Source(label, path, _digests(path), sum(file.stat().st_size for file in files_in(path)))
        return self._made[name]

    def _write_noise(self, path: Path, size: int) -> None:
        stream = blake3(self.chance(path.name).randbytes(32))
        with path.open("wb") as file:
            for offset in range(0, size, _BLOCK_BYTES):
                file.write(stream.digest(min(_BLOCK_BYTES, size - offset), seek=offset))


def files_in(root: Path) -> Iterator[Path]:
    if root.is_file():
        yield root
    for folder, _, names in os.walk(root):
        yield from (Path(folder, name) for name in names)


def _blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb", buffering=0) as file:
        while block := file.read(MIB):
            yield block


def _digests(root: Path) -> dict[str, bytes]:
    digests = {}
    for path in files_in(root):
        digest = blake3()
        for block in _blocks(path):
            digest.update(block)
        digests[str(path.relative_to(root.parent))] = digest.digest()
    return digests
