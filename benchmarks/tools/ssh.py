"""rsync, scp, git and single commands, through an sshd of our own."""

import os
import shlex
import shutil
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.inputs import Source
from benchmarks.links import DIRECT, Link
from benchmarks.processes import LOOPBACK, Failed, output_of, timed, unused_port
from benchmarks.tools.tool import Delivery, Program, Tool

_OPENSSH = ("ssh", "sshd", "ssh-keygen")
# Where the processor has AES instructions, this is faster than OpenSSH's first choice.
_CIPHER = "aes128-gcm@openssh.com"
_HOST = "receiver"


def _start_sshd(bench: Bench, link: Link) -> str:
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
        Port {link.route(bench, port)}
        HostKeyAlias {_HOST}
        UserKnownHostsFile "{folder}/known_hosts"
        IdentityFile "{folder}/user"
        IdentitiesOnly yes
        BatchMode yes
        Ciphers {_CIPHER}
    """)
    bench.start(shutil.which("sshd"), "-D", "-e", "-f", folder / "server").await_port(port)
    return str(folder / "client")


def _over_new_connection(bench: Bench, link: Link) -> list[str]:
    return ["ssh", "-F", _start_sshd(bench, link)]


def _over_open_master(bench: Bench, link: Link) -> list[str]:
    control = bench.folder() / "control"
    ssh = [*_over_new_connection(bench, link), "-S", str(control)]
    bench.start(*ssh, "-M", "-N", _HOST).await_ready(control.exists, "the master connection")
    # Without the master, ssh would quietly make a new connection; this makes it fail instead.
    return [*ssh, "-o", "ProxyCommand=false"]


class Rsync(Tool):
    name = "rsync"
    method = f"``rsync -a`` over a new ssh connection (``{_CIPHER}``). It never syncs"
    commands = ("rsync", *_OPENSSH)
    version_command = ("rsync", "--version")
    flags: tuple[str, ...] = ("-a",)
    connect = staticmethod(_over_new_connection)

    def __init__(self, bench: Bench, link: Link = DIRECT) -> None:
        self._bench = bench
        self._rsync = ["rsync", *self.flags, "-e", shlex.join(self.connect(bench, link))]

    def send(self, source: Source) -> Delivery:
        destination = self._bench.folder()
        seconds, _ = timed(*self._rsync, source.path, f"{_HOST}:{destination}/")
        return Delivery(seconds, destination / source.path.name)

    def update(self, project: Path, copy: Path) -> float:
        """Bring a working tree's copy up to date in place."""
        return timed(*self._rsync, "--exclude", "/.git", f"{project}/", f"{_HOST}:{copy}/")[0]


class RsyncCompressed(Rsync):
    name = "rsync-z"
    method = f"``rsync -az`` over a new ssh connection (``{_CIPHER}``). It never syncs"
    flags = ("-az",)


class RsyncMaster(RsyncCompressed):
    name = "rsync-master"
    method = "``rsync -az`` over an open master connection. It never syncs"
    connect = staticmethod(_over_open_master)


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
        self._settings = _start_sshd(bench, DIRECT)

    def send(self, source: Source) -> Delivery:
        destination = self._bench.folder()
        seconds, _ = timed("scp", "-q", "-r", "-F", self._settings, source.path, f"{_HOST}:{destination}/")
        return Delivery(seconds, destination / source.path.name)


class GitClone(Tool):
    name = "git"
    method = f"``git clone --depth 50`` of a packed repository, over a new ssh connection (``{_CIPHER}``)"
    commands = ("git", *_OPENSSH)
    version_command = ("git", "--version")

    def __init__(self, bench: Bench, link: Link) -> None:
        self._bench = bench
        self._ssh = shlex.join(_over_new_connection(bench, link))

    def send(self, source: Source) -> Delivery:
        copy = self._bench.folder() / source.path.name
        clone = ["clone", "--quiet", "--depth", 50, f"{_HOST}:{source.path}", copy]
        return Delivery(timed("git", "-c", f"core.sshCommand={self._ssh}", *clone)[0], copy)


class SshMaster(Program):
    name = "ssh"
    method = "``ssh HOST echo TEXT`` over an open master connection. It stores nothing"
    commands = _OPENSSH
    version_command = ("ssh", "-V")

    def __init__(self, bench: Bench) -> None:
        self._ssh = _over_open_master(bench, DIRECT)

    def deliver(self, text: str) -> float:
        seconds, output = timed(*self._ssh, _HOST, "echo", text)
        if output != text:
            raise Failed(f"ssh echoed {output!r} for {text!r}")
        return seconds
