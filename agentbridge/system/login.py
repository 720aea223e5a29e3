"""Starting the broker at login: a systemd user unit, a launchd agent or a Windows logon task.

Installing and removing take effect at the next login, and leave a running broker alone.
"""

import hashlib
import os
import plistlib
import re
import shlex
import subprocess
import sys
from pathlib import Path, PureWindowsPath
from typing import Protocol

import attrs

from agentbridge.errors import BridgeError
from agentbridge.home import Home
from agentbridge.system.files import replace_file
from agentbridge.system.tools import ask, powershell, powershell_text, run


class LoginItem(Protocol):
    @property
    def title(self) -> str:
        """What it is and where, to go in a sentence."""

    @property
    def definition(self) -> str:
        """The file that `install` writes, or the script that it runs."""

    def is_installed(self) -> bool: ...

    def install(self) -> None: ...

    def uninstall(self) -> None: ...


def login_item(home: Home, platform: str = sys.platform) -> LoginItem:
    name = "agent-bridge"
    if home.path != Home("~/.agent-bridge").path:
        name += "-" + hashlib.sha256(os.fsencode(home.path)).hexdigest()[:8]
    if platform == "win32":
        return LogonTask(name, home)
    if platform == "darwin":
        return LaunchAgent(Path.home() / "Library" / "LaunchAgents" / f"{name}.plist", home)
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return SystemdUnit(settings / "systemd" / "user" / f"{name}.service", home)


@attrs.frozen
class SystemdUnit:
    path: Path
    home: Home

    @property
    def title(self) -> str:
        return f"the systemd user unit {self.path}"

    @property
    def definition(self) -> str:
        # The colon stops systemd from expanding variables in the command.
        command = " ".join(map(_systemd_word, _supervised(self.home)))
        return (
            "[Unit]\nDescription=agent-bridge broker\nStartLimitIntervalSec=60\nStartLimitBurst=5\n\n"
            f"[Service]\nExecStart=:{command}\nRestart=on-failure\nRestartSec=2\nUMask=0077\n\n"
            "[Install]\nWantedBy=default.target\n"
        )

    def is_installed(self) -> bool:
        return self.path.exists()

    def install(self) -> None:
        existed = self.is_installed()
        _write(self.path, self.definition)
        try:
            run("systemctl", "--user", "enable", self.path.name)
        except BridgeError as error:
            if not existed:
                self.path.unlink()
            start = shlex.join([sys.executable, *_arguments("start", self.home)])
            raise BridgeError(f"{error} Without a systemd user session, run this at login instead: {start}") from None

    def uninstall(self) -> None:
        run("systemctl", "--user", "disable", self.path.name)
        self.path.unlink()


@attrs.frozen
class LaunchAgent:
    """launchd loads whatever is in the folder at login, so the file is all there is to it."""

    path: Path
    home: Home

    @property
    def title(self) -> str:
        return f"the launchd agent {self.path}"

    @property
    def definition(self) -> str:
        job = {
            "Label": self.path.stem,
            "ProgramArguments": _supervised(self.home),
            "RunAtLoad": True,
            # Back after a crash, but not after `agent-bridge stop`.
            "KeepAlive": {"SuccessfulExit": False},
            "ThrottleInterval": 30,
            # Otherwise launchd throttles its disk and CPU, and with them transfers.
            "ProcessType": "Interactive",
            "Umask": 0o077,
        }
        try:
            return plistlib.dumps(job).decode()
        except ValueError:
            raise BridgeError("launchd cannot take a path with a control character. Choose another --home.") from None

    def is_installed(self) -> bool:
        return self.path.exists()

    def install(self) -> None:
        _write(self.path, self.definition)

    def uninstall(self) -> None:
        self.path.unlink()


@attrs.frozen
class LogonTask:
    """Made through PowerShell, because schtasks wants an administrator for a logon trigger."""

    name: str
    home: Home

    @property
    def title(self) -> str:
        return f"the logon task {self.name}"

    @property
    def definition(self) -> str:
        # pythonw opens no console window.
        program = powershell_text(str(PureWindowsPath(sys.executable).with_name("pythonw.exe")))
        arguments = powershell_text(subprocess.list2cmdline(_arguments("start", self.home)))
        return (
            f"$action = New-ScheduledTaskAction -Execute {program} -Argument {arguments}\n"
            "$account = [Security.Principal.WindowsIdentity]::GetCurrent().Name\n"
            "$logon = New-ScheduledTaskTrigger -AtLogOn -User $account\n"
            "$settings = New-ScheduledTaskSettingsSet -AllowStartIfOnBatteries -DontStopIfGoingOnBatteries "
            "-ExecutionTimeLimit ([TimeSpan]::Zero) -Priority 4\n"
            f"Register-ScheduledTask -TaskName {self.name} -Action $action -Trigger $logon -Settings $settings -Force\n"
        )

    def is_installed(self) -> bool:
        return ask(*powershell(f"Get-ScheduledTask -TaskName {self.name}")) is not None

    def install(self) -> None:
        # Task Scheduler would expand it as a variable, and has no way to escape it.
        if re.search("%[^%]+%", str(self.home.path)):
            raise BridgeError("A logon task cannot take a path with a %name% in it. Choose another --home.")
        run(*powershell(self.definition))

    def uninstall(self) -> None:
        run(*powershell(f"Unregister-ScheduledTask -TaskName {self.name} -Confirm:$false"))


def _arguments(command: str, home: Home) -> list[str]:
    return ["-P", "-m", "agentbridge", command, "--home", str(home.path)]


def _supervised(home: Home) -> list[str]:
    """To fail because a session's broker runs would be to be tried again and again, and so to undo `stop`."""
    return [sys.executable, *_arguments("run", home), "--unless-running"]


def _systemd_word(word: str) -> str:
    escaped = re.sub(rb'[^ -~]|["\\]', lambda match: b"\\x%02x" % match[0][0], os.fsencode(word))
    return '"' + escaped.decode().replace("%", "%%") + '"'


def _write(path: Path, definition: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, definition.encode(), 0o644)
