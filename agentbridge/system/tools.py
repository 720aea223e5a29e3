"""Running the operating system's own administration tools."""

import base64
import os
import re
import subprocess

from agentbridge.errors import BridgeError
from agentbridge.text import one_line

_SECONDS = 20


def run(*command: str, seconds: float = _SECONDS) -> str:
    """The tool's output, or BridgeError with its complaint."""
    # Output is read in English, and Debian leaves sbin off an ordinary account's PATH.
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin"])
    environment = {**os.environ, "LC_ALL": "C", "LANGUAGE": "C", "PATH": path}
    tool = os.path.basename(command[0])
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=environment, timeout=seconds)
    except OSError as error:
        raise BridgeError(f"Cannot run {tool}: {error.strerror}.") from None
    except subprocess.TimeoutExpired:
        raise BridgeError(f"{tool} did not finish within {seconds:g} s.") from None
    if done.returncode:
        complaint = (done.stderr or done.stdout).decode(errors="replace").strip().rstrip(".")
        raise BridgeError(f"{tool} failed: {one_line(complaint) or f'exit status {done.returncode}'}.")
    return done.stdout.decode("utf-8-sig", errors="replace")


def ask(*command: str) -> str | None:
    """The tool's output, or None if it is absent, fails or says no."""
    try:
        return run(*command)
    except BridgeError:
        return None


def powershell(script: str) -> list[str]:
    """A command that runs `script`, stops at its first error, and writes UTF-8 without PowerShell's XML wrapping."""
    # By full path, because Windows would look in the current folder first.
    program = os.environ.get("SYSTEMROOT", r"C:\Windows") + r"\System32\WindowsPowerShell\v1.0\powershell.exe"
    guarded = (
        "$ErrorActionPreference = 'Stop'; $ProgressPreference = 'SilentlyContinue'\n"
        "[Console]::OutputEncoding = [Text.Encoding]::UTF8\n"
        f"try {{\n{script}\n}} catch {{ [Console]::Error.WriteLine($_.Exception.Message); exit 1 }}\nexit 0"
    )
    encoded = base64.b64encode(guarded.encode("utf-16-le")).decode()
    return [program, "-NoProfile", "-NonInteractive", "-EncodedCommand", encoded]


def powershell_text(text: str) -> str:
    """`text` as a literal. PowerShell ends one at a typographic quote too."""
    return "'" + re.sub("['\u2018-\u201b]", lambda quote: quote[0] * 2, text) + "'"
