"""Running a program outside the Windows job object that a client keeps its servers in, and ends them by.

Codex's job allows no breakaway. But a new process takes its job from its parent, and its creator may name as that
parent any process of the same account.
"""

import contextlib
import ctypes
import subprocess
import sys
from collections.abc import Iterator
from ctypes import byref, c_size_t, c_void_p, wintypes
from pathlib import Path

import psutil

assert sys.platform == "win32"

import _winapi  # noqa: E402

_PROCESS_CREATE_PROCESS = 0x80
_PROCESS_QUERY_INFORMATION = 0x400
_PARENT_PROCESS_ATTRIBUTE = 0x20000
_CREATE_UNICODE_ENVIRONMENT = 0x400
_EXTENDED_STARTUPINFO_PRESENT = 0x80000

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)


class _StartupInfo(ctypes.Structure):
    """STARTUPINFOEXW, with names only for the fields that we set."""

    _fields_ = (
        ("size", wintypes.DWORD),
        ("_names", c_void_p * 3),
        ("_window", wintypes.DWORD * 7),
        ("flags", wintypes.DWORD),
        ("_show", wintypes.WORD * 2),
        ("_handles", c_void_p * 4),
        ("attributes", c_void_p),
    )


class _ProcessInformation(ctypes.Structure):
    _fields_ = (("process", wintypes.HANDLE), ("thread", wintypes.HANDLE), ("_ids", wintypes.DWORD * 2))


def run_outside_job(command: list[str], cwd: Path, environment: dict[str, str]) -> int:
    """Run `command` to its end, with no window, and return its exit status."""
    for parent in _ancestors_in_no_job():
        with contextlib.suppress(OSError):
            return _run(command, cwd, environment, parent)
    with contextlib.suppress(PermissionError):
        return _run(command, cwd, environment, _winapi.GetCurrentProcess(), subprocess.CREATE_BREAKAWAY_FROM_JOB)
    return _run(command, cwd, environment, _winapi.GetCurrentProcess())


def _ancestors_in_no_job() -> Iterator[int]:
    """Handles, nearest first, beginning with this process."""
    us = psutil.Process()
    for process in (us, *us.parents()):
        with contextlib.suppress(psutil.Error, OSError):
            # The account, too, comes from the parent.
            if process is not us and process.username() != us.username():
                return
            handle = _winapi.OpenProcess(_PROCESS_CREATE_PROCESS | _PROCESS_QUERY_INFORMATION, False, process.pid)
            try:
                in_job = wintypes.BOOL()
                _check(_kernel.IsProcessInJob(wintypes.HANDLE(handle), None, byref(in_job)))
                if not in_job:
                    yield handle
            finally:
                _winapi.CloseHandle(handle)


def _run(command: list[str], cwd: Path, environment: dict[str, str], parent: int, flags: int = 0) -> int:
    size, parent_handle = c_size_t(), wintypes.HANDLE(parent)
    # The first call only tells how much room is needed.
    _kernel.InitializeProcThreadAttributeList(None, 1, 0, byref(size))
    attributes = ctypes.create_string_buffer(size.value)
    _check(_kernel.InitializeProcThreadAttributeList(attributes, 1, 0, byref(size)))
    attribute = (c_size_t(_PARENT_PROCESS_ATTRIBUTE), byref(parent_handle), c_size_t(ctypes.sizeof(parent_handle)))
    _check(_kernel.UpdateProcThreadAttribute(attributes, 0, *attribute, None, None))

    line = ctypes.create_unicode_buffer(subprocess.list2cmdline(command))
    variables = ctypes.create_unicode_buffer("".join(f"{name}={environment[name]}\0" for name in sorted(environment)))
    flags |= subprocess.CREATE_NO_WINDOW | _CREATE_UNICODE_ENVIRONMENT | _EXTENDED_STARTUPINFO_PRESENT
    # Its standard handles are left empty, so that it keeps no pipe of ours open.
    startup = _StartupInfo(size=ctypes.sizeof(_StartupInfo), flags=subprocess.STARTF_USESTDHANDLES)
    startup.attributes = ctypes.addressof(attributes)
    made = _ProcessInformation()
    _check(_kernel.CreateProcessW(None, line, None, None, 0, flags, variables, str(cwd), byref(startup), byref(made)))
    try:
        _winapi.WaitForSingleObject(made.process, _winapi.INFINITE)
        return _winapi.GetExitCodeProcess(made.process)
    finally:
        _winapi.CloseHandle(made.thread)
        _winapi.CloseHandle(made.process)


def _check(succeeded: int) -> None:
    if not succeeded:
        raise ctypes.WinError(ctypes.get_last_error())
