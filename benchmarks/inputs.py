"""What is sent, generated from a seed or taken from installed source code, and the check that it arrived."""

import os
import random
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path

import attrs
import twisted
from blake3 import blake3

from benchmarks.processes import Failed

MIB = 2**20
GIB = 2**30

_BLOCK_BYTES = 4 * MIB
_FILES_PER_FOLDER = 100
_LIBRARY = Path(sysconfig.get_path("stdlib"))
_TWISTED = Path(twisted.__file__).parent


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

    def reread(self, paths: list[Path]) -> Source:
        """As it is now that those files have been edited."""
        edited = {str(path.relative_to(self.path.parent)): _digest(path) for path in paths}
        return attrs.evolve(self, digests=self.digests | edited)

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
        """This Python's standard library."""
        return self._copy_of(_LIBRARY, "library", "Python library")

    def source_tree(self) -> Source:
        return self._copy_of(_TWISTED, "twisted", "Twisted's source")

    def modules(self, count: int) -> Source:
        """Whole source files, drawn from Twisted and the standard library."""

        def write(root: Path) -> None:
            modules = _modules()
            for path, relative in self.chance(root.name).sample(modules, min(len(modules), self.scaled(count))):
                _write(root / relative, path.read_bytes())

        return _with_size(self._source(f"modules-{count}", "a project", write))

    def excerpts(self, count: int) -> Source:
        """Files of 0.2 to 4 kB cut from that code, for trees with more files than are installed."""

        def write(root: Path) -> None:
            chance, code = self.chance(root.name), b"".join(path.read_bytes() for path, _ in _modules())
            for number in range(self.scaled(count)):
                start, folder = chance.randrange(len(code)), number // 25
                path = root / f"package_{folder // 40}" / f"part_{folder}" / f"module_{number}.py"
                _write(path, code[start : start + chance.randint(200, 4000)])

        return _with_size(self._source(f"excerpts-{count}", "a project", write))

    def discard(self, source: Source) -> None:
        """Free the disk that a big file takes."""
        del self._made[source.path.name]
        source.path.unlink()

    def _copy_of(self, original: Path, name: str, label: str) -> Source:
        def write(root: Path) -> None:
            paths = _installed(original)
            for path in self.chance(name).sample(paths, min(len(paths), self.scaled(len(paths)))):
                _write(root / path.relative_to(original), path.read_bytes())

        return _with_size(self._source(name, label, write))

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
    """Without git's own."""
    if root.is_file():
        yield root
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if name != ".git"]
        yield from (Path(folder, name) for name in names)


def _with_size(tree: Source) -> Source:
    return attrs.evolve(tree, label=f"{tree.label} ({tree.files:,} files, {tree.bytes / MIB:.0f} MiB)")


def _installed(root: Path) -> list[Path]:
    """Without bytecode, build files or the packages that were added to it."""

    def is_wanted(path: Path) -> bool:
        parts = path.relative_to(root).parts
        return not (parts[0].startswith(("site-packages", "config-")) or "__pycache__" in parts or path.is_symlink())

    return sorted(filter(is_wanted, files_in(root)))


def _modules() -> list[tuple[Path, Path]]:
    """Real source files, each with its path from the top of a tree."""
    found = [(path, path.relative_to(root.parent)) for root in (_TWISTED, _LIBRARY) for path in _installed(root)]
    return [(path, relative) for path, relative in found if path.suffix == ".py"]


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def _blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb", buffering=0) as file:
        while block := file.read(MIB):
            yield block


def _digests(root: Path) -> dict[str, bytes]:
    return {str(path.relative_to(root.parent)): _digest(path) for path in files_in(root)}


def _digest(path: Path) -> bytes:
    digest = blake3()
    for block in _blocks(path):
        digest.update(block)
    return digest.digest()
