"""Real broker processes in scratch homes, driven as users drive them."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from agentbridge.client import Client
from agentbridge.errors import NotRunning
from tests.support.means import UNDER_WINE

COMMAND = [sys.executable, "-m", "agentbridge"]
# Under Wine each call on a file goes through one server, which all its processes share.
PATIENCE_SECONDS = 120 if UNDER_WINE else 30


def scratch_folder(case):
    """A folder with a short, link-free path, removed after the test."""
    folder = Path(tempfile.mkdtemp(prefix="ab-")).resolve()
    case.addCleanup(shutil.rmtree, folder, ignore_errors=True)
    return folder


def eventually(probe, seconds=PATIENCE_SECONDS):
    """The first truthy value of `probe`, for what another process does in its own time."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {seconds} s for {probe}")
        time.sleep(0.02)
    return value


def delete_in_use(folder):
    """Its broker may be saving something there just now."""

    def is_gone():
        shutil.rmtree(folder, ignore_errors=True)
        return not folder.exists()

    eventually(is_gone)


class BrokerProcess:
    """`case` is anything with `addCleanup`. `prefix` goes before each command, as in `ip netns exec NAME`."""

    def __init__(self, case, name, *, prefix=(), settings=None, **network):
        self.case = case
        self.name = name
        self.prefix = list(prefix)
        self.home = scratch_folder(case) / "home"
        self.home.mkdir(mode=0o700)
        self.process = None
        network = {"enabled": True, "name": name, "bind": "127.0.0.1", "port": 0, **network}
        config = {"network": network, "dashboardPort": 0, **(settings or {})}
        (self.home / "config.json").write_text(json.dumps(config))
        case.addCleanup(self.kill)

    @property
    def environment(self):
        return {**os.environ, "AGENT_BRIDGE_HOME": str(self.home)}

    def start(self):
        """Start, or start again after `kill`, on the same port as before."""
        self.process = subprocess.Popen(
            [*self.prefix, *COMMAND, "run"], env=self.environment, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
        )
        with eventually(self._try_client) as client:
            status = client.call("network")
            self.port = status.get("port")
            if self.port and not status["config"]["port"]:
                client.call("configure", changes={"port": self.port})
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def client(self, name=None, **details):
        """A connection, as `console` or joined as `name`, closed after the test."""
        client = Client(self.home, timeout=4 * PATIENCE_SECONDS)
        self.case.addCleanup(client.close)
        if name:
            # A folder of its own, or it would be told of the mail that other tests' sessions have left.
            client.join(name, **{"cwd": self.home.parent / name, **details})
        return client

    def call(self, operation, **arguments):
        with Client(self.home) as client:
            return client.call(operation, **arguments)

    def run(self, *arguments, **options):
        """Run a command, whatever comes of it."""
        command = [*self.prefix, *COMMAND, *map(str, arguments)]
        options = {"input": "", "encoding": "utf-8", **options}
        return subprocess.run(command, env=self.environment, capture_output=True, timeout=120, **options)

    def json(self, *arguments, **options):
        """Run a command that must succeed, and return its JSON."""
        done = self.run(*arguments, "--json", **options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def link_to(self, acceptor, address=None):
        code = acceptor.call("pair")["code"]
        return self.call("link", address=address or f"127.0.0.1:{acceptor.port}", code=code)

    def _try_client(self):
        assert self.process.poll() is None, "the broker ended"
        try:
            return Client(self.home)
        except NotRunning:
            return None


def paired_processes(case, **network):
    """`desk`, which listens, and `laptop`, which dials it."""
    desk = BrokerProcess(case, "desk", **network).start()
    laptop = BrokerProcess(case, "laptop", **network).start()
    laptop.link_to(desk)
    return desk, laptop
