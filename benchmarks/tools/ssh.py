"""rsync, scp and single commands, through an sshd of our own."""

import os
import shutil
from collections.abc import Callable

from benchmarks.bench import Bench
from benchmarks.inputs import Source
from benchmarks.processes import LOOPBACK, Failed, output_of, timed, unused_port
from benchmarks.tools.tool import Delivery, Program, Tool

_OPENSSH = ("ssh", "sshd", "ssh-keygen")
# Where the processor has AES instructions, this is faster than OpenSSH's first choice.
_CIPHER = "aes128-gcm@openssh.com"
_HOST = "receiver"


def _start_sshd(bench: Bench, route: Callable[[int], int] | None = None) -> str:
    """Return the file of client settings that reaches it."""
    folder, port = bench.folder(), unused_port()
    for key in ("host", "user"):
        output_of("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
    (folder / "known_hosts").write_text(f"{_HOST} {(folder / 'host.pub').read_text()}")
    # An empty home keeps the user's shell start-up files out of the timings.
    (folder / "server").write_text(f"""
        ListenAddress {LOOPBACK}:{port}
        HostKey "{folder}/host"
        AuthorizedKeysFile "{folder}/user.pub"
        AuthenticationMethods publickey
        StrictModes no
        PidFile none
        PermitUserRC no
        SetEnv "HOME={os.environ["HOME"]}"
        Subsystem sftp internal-sftp
    """)
    (folder / "client").write_text(f"""
        HostName {LOOPBACK}
        Port {route(port) if route else port}
        HostKeyAlias {_HOST}
        UserKnownHostsFile "{folder}/known_hosts"
        IdentityFile "{folder}/user"
        IdentitiesOnly yes
        BatchMode yes
        Ciphers {_CIPHER}
    """)
    bench.start(shutil.which("sshd"), "-D", "-e", "-f", folder / "server").await_port(port)
    return str(folder / "client")


class Rsync(Tool):
    name = "rsync"
    method = f"``rsync -a`` over a new ssh connection (``{_CIPHER}``), with ``-z`` on the slow link. It never syncs"
    commands = ("rsync", *_OPENSSH)
    version_command = ("rsync", "--version")
    flags: tuple[str, ...] = ("-a",)

    def __init__(self, bench: Bench, route: Callable[[int], int] | None = None, *, compress: bool = False) -> None:
        self._bench = bench
        self._options = [*self.flags, *(["-z"] if compress else []), "-e", f"ssh -F '{_start_sshd(bench, route)}'"]

    def send(self, source: Source) -> Delivery:
        destination = self._bench.folder()
        seconds, _ = timed("rsync", *self._options, source.path, f"{_HOST}:{destination}/")
        return Delivery(seconds, destination / source.path.name)


class RsyncFsync(Rsync):
    name = "rsync-fsync"
    method = f"``rsync -a --fsync`` over a new ssh connection (``{_CIPHER}``)"
    flags = ("-a", "--fsync")


class Scp(Tool):
    name = "scp"
    method = f"``scp -r`` over a new connection (``{_CIPHER}``). It never syncs"
    commands = ("scp", *_OPENSSH)
    version_command = ("ssh", "-V")

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._settings = _start_sshd(bench)

    def send(self, source: Source) -> Delivery:
        destination = self._bench.folder()
        seconds, _ = timed("scp", "-q", "-r", "-F", self._settings, source.path, f"{_HOST}:{destination}/")
        return Delivery(seconds, destination / source.path.name)


class SshMaster(Program):
    name = "ssh"
    method = "``ssh HOST echo TEXT`` over an open master connection. It stores nothing"
    commands = _OPENSSH
    version_command = ("ssh", "-V")

    def __init__(self, bench: Bench) -> None:
        control = bench.folder() / "control"
        self._ssh = ["ssh", "-F", _start_sshd(bench), "-S", control]
        bench.start(*self._ssh, "-M", "-N", _HOST).await_ready(control.exists, "the master connection")

    def deliver(self, text: str) -> float:
        # Without the master, ssh would quietly make a new connection; this makes it fail instead.
        seconds, output = timed(*self._ssh, "-o", "ProxyCommand=false", _HOST, "echo", text)
        if output != text:
            raise Failed(f"ssh echoed {output!r} for {text!r}")
        return seconds
