"""Files that are private to the account, and writes that survive a power cut."""

import contextlib
import csv
import ctypes
import functools
import math
import os
import re
import stat
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path

from agentbridge.errors import BridgeError
from agentbridge.system.sharing import HELD, patiently, remove_unless_held

StrPath = str | os.PathLike[str]

# Without it Windows translates line ends, and cuts a last byte of 0x1A off a file that is merely opened.
_BINARY: int = getattr(os, "O_BINARY", 0)
_NO_LINK: int = getattr(os, "O_NOFOLLOW", 0)

# From this many files on, one flush of the file system is quicker than a flush for each.
_MANY = 32
# But it waits for all that any program has written, so only while that is little.
_LITTLE_KIB = 64 * 1024


def make_private_folder(path: Path) -> None:
    """Create `path` for this account alone, unless it exists."""
    if path.is_dir():
        return
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if sys.platform == "win32":
        require_private(path)
    sync([], [path.parent])


def require_private(path: Path) -> None:
    """Raise unless only this account can open `path`. On Windows, where access is inherited, make it so."""
    facts = path.lstat()
    if sys.platform == "win32":
        grant = f"*{_account_sid()}:{'(OI)(CI)' if stat.S_ISDIR(facts.st_mode) else ''}F"
        done = subprocess.run(["icacls", path, "/inheritance:r", "/grant:r", grant], capture_output=True)
        if done.returncode:
            raise BridgeError(f"Cannot make {path} private with icacls. Check that your account owns it.")
    else:
        if stat.S_ISLNK(facts.st_mode):
            raise BridgeError(f"{path} is a symbolic link. Put the real file or folder in its place.")
        if facts.st_uid != os.geteuid():
            raise BridgeError(f"{path} belongs to another account. Change its owner with chown.")
        if facts.st_mode & 0o077:
            mode = "700" if stat.S_ISDIR(facts.st_mode) else "600"
            raise BridgeError(f"{path} is open to other accounts. Run `chmod {mode} {path}`.")


@functools.cache
def _account_sid() -> str:
    listing = subprocess.run(["whoami", "/user", "/fo", "csv", "/nh"], capture_output=True, check=True).stdout
    return next(csv.reader([listing.decode(errors="replace")]))[-1].strip()


def open_descriptor(path: StrPath, flags: int, folder: int | None = None) -> int:
    """The one way to a descriptor, in place of `os.open`. A file that it creates is for this account alone."""
    if HELD and flags & (os.O_WRONLY | os.O_RDWR):
        return patiently(os.open, path, flags | _BINARY, 0o600)
    return os.open(path, flags | _BINARY, 0o600, dir_fd=folder)


def open_private(path: StrPath, flags: int) -> int:
    """An opener for files of ours, which never goes through a link."""
    return open_descriptor(path, flags | _NO_LINK)


def write_all(descriptor: int, data: bytes | bytearray | memoryview) -> int:
    """A disk that is filling up takes part of a write, and only refuses the next."""
    written = os.write(descriptor, data)
    while written < len(data):
        written += os.write(descriptor, memoryview(data)[written:])
    return written


def close_as_of(descriptor: int, path: StrPath, modified_ns: int | None) -> None:
    """Close a file that has been written, and give it that time of modification if there is one."""
    try:
        if modified_ns is not None and sys.platform != "win32":
            os.utime(descriptor, ns=(modified_ns, modified_ns))
    finally:
        os.close(descriptor)
    if modified_ns is not None and sys.platform == "win32":
        os.utime(path, ns=(modified_ns, modified_ns))


def replace_file(path: Path, content: bytes, mode: int = 0o600, *, even_if_held: bool = False) -> None:
    """Write durably and atomically: after a crash, `path` holds either its old content or the new.

    Windows cannot replace a file that a reader keeps open. With `even_if_held` it is then written over, as an editor
    would, and a crash in that moment leaves the new content whole in a `.tmp` file beside it.
    """
    descriptor, temporary = tempfile.mkstemp(prefix=f"{path.name}.", suffix=".tmp", dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
        sync([temporary], [])
        os.chmod(temporary, mode)
        try:
            patiently(os.replace, temporary, path)
        except HELD as error:
            if not even_if_held:
                raise PermissionError(error.errno, "It is read-only, or open in another program", str(path)) from None
            path.write_bytes(content)
            sync([path], [])
    finally:
        remove_unless_held(temporary)
    sync([], [path.parent])


def sync(files: Collection[StrPath], folders: Collection[StrPath]) -> None:
    """Put the content of `files` and the entries of `folders`, all on one file system, on stable storage."""
    if sys.platform == "linux" and files and len(files) + len(folders) >= _MANY:
        if _unwritten_kib() < _LITTLE_KIB:
            _flush_path(next(iter(files)), os.O_RDONLY, _sync_file_system)
            return
        # Set off together, they reach the disk in one go, and each flush below finds its work done.
        for path in files:
            _flush_path(path, os.O_RDONLY, lambda descriptor: drop_from_cache(descriptor, 0, 0))
    for path in files:
        _flush_path(path, os.O_RDWR)
    # Windows cannot open a folder, and NTFS journals their entries by itself.
    for path in () if sys.platform == "win32" else folders:
        # Its owner may have moved it away already.
        with contextlib.suppress(FileNotFoundError):
            _flush_path(path, os.O_RDONLY)
    if sys.platform == "darwin" and (files or folders):
        _flush_path(next(iter(files or folders)), os.O_RDONLY, _empty_drive_cache)


def drop_from_cache(descriptor: int, offset: int, length: int) -> None:
    """What is already on disk is forgotten. What is not starts on its way there, which keeps the next sync short."""
    if sys.platform == "linux":
        os.posix_fadvise(descriptor, offset, length, os.POSIX_FADV_DONTNEED)


def _flush_path(path: StrPath, flags: int, flush: Callable[[int], object] = os.fsync) -> None:
    descriptor = open_descriptor(path, flags)
    try:
        flush(descriptor)
    finally:
        os.close(descriptor)


def _empty_drive_cache(descriptor: int) -> None:
    """On macOS fsync stops at the drive's cache. Emptying that is slow, and once covers all that came before."""
    if sys.platform == "darwin":
        import fcntl

        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def _unwritten_kib() -> float:
    try:
        memory = Path("/proc/meminfo").read_bytes()
    except OSError:
        return math.inf
    return sum(map(int, re.findall(rb"^(?:Dirty|Writeback): +([0-9]+)", memory, re.MULTILINE)))


def _sync_file_system(descriptor: int) -> None:
    if _libc().syncfs(descriptor):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)
