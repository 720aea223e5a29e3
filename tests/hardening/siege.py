"""A broker process under a cap on memory, with a friendly PC and a local client that must be served throughout."""

import ctypes
import json
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import psutil

from agentbridge import limits
from agentbridge.wire import codes, records
from tests.fuzz import scripts
from tests.hardening.hose import Hose, line
from tests.support.means import require, windows_lacks
from tests.support.processes import BrokerProcess
from tests.support.stranger import Stranger

# It counts all that is mapped for writing, such as 8 MiB of stack for each of 16 workers.
CAP_BYTES = 512 * limits.MIB
CAPABILITIES = [records.STREAM, records.STREAM_WINDOW, records.BULK, scripts.FEATURES]

_CLONE_NEWNET = 0x40000000

_PEAK_MIB = 240


class Siege:
    """With a `host`, the broker runs there with discovery on, and every socket is made there too."""

    def __init__(self, case, host=None):
        windows_lacks("resource limits")
        require(hasattr(psutil.Process, "rlimit"), "resource limits on another process (Linux)")
        self.desk = BrokerProcess(case, "desk", prefix=host.prefix if host else (), discovery=bool(host)).start()
        self._process = psutil.Process(self.desk.process.pid)
        self._process.rlimit(psutil.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
        self._host = host
        self._client = self.desk.client("reader")
        self._friend, self.pest = Stranger(case, "friend"), Stranger(case, "pest", capabilities=CAPABILITIES)
        for pc in (self._friend, self.pest):
            pc.key = codes.read_code(self.desk.call("pair")["code"]).key
        with self._thread() as thread:
            self._friendly_link = thread.submit(self.dial, self._friend).result()
        case.addCleanup(self._friendly_link.__exit__)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.desk.port))

    def connect_locally(self):
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(json.loads((self.desk.home / "agentbridge.endpoint").read_bytes())["address"])
        return connection

    def dial(self, pc=None):
        pc = pc or self.pest
        hose = Hose(self.connect(), pc.key)
        hose.write(line(pc.hello()))
        hose.ask({"type": "echo"})
        hose.answers = 0
        return hose

    def withstand(self, flood, scale):
        """Run `flood`, fail unless the broker comes through it well, and return the figures."""
        Path(f"/proc/{self._process.pid}/clear_refs").write_text("5")
        before, started, waits = self._memory("VmRSS"), time.monotonic(), []
        with self._thread() as thread:
            flooding = thread.submit(flood, self, scale)
            while not waits or not flooding.done():
                waits.append(self._serve_others())
                wait([flooding], 0.05)
        amount = flooding.result()
        self._serve_others()
        logs = [path.read_text() for path in self.desk.home.glob("agentbridge.log*")]
        assert not any("Traceback" in log for log in logs), "".join(logs).partition("Traceback")[2][:3000]
        assert sum(map(len, logs)) <= (limits.LOG_FILES + 1) * limits.LOG_FILE_BYTES
        # The cap would only show what kills the broker. This shows garbage that lingers, too.
        assert self._memory("VmHWM") < _PEAK_MIB, self._memory("VmHWM")
        return {
            "flood": amount,
            "seconds": round(time.monotonic() - started, 1),
            "MiB before": before,
            "MiB at peak": self._memory("VmHWM"),
            "slowest message, ms": round(1000 * max(waits)),
            "log, KiB": sum(map(len, logs)) // limits.KIB,
        }

    def _serve_others(self):
        """The seconds that one message takes from the friendly PC to a local reader."""
        started, message = time.monotonic(), self._friend.message(recipient="reader")
        result = self._friendly_link.ask({"type": "send", "message": message})
        assert result.get("delivered"), result
        unread = self._client.inbox()
        assert [each["id"] for each in unread] == [message["id"]]
        took = time.monotonic() - started
        self._client.mark_read(unread)
        assert self.desk.call("status")["problems"] == []
        return took

    def _memory(self, figure):
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(re.search(rf"{figure}:\s*(\d+)", status)[1]) // limits.KIB

    def _thread(self):
        return ThreadPoolExecutor(1, initializer=self._enter_host if self._host else None)

    def _enter_host(self):
        """A network namespace belongs to a thread, so the rest of this process stays where it is."""
        with open(f"/run/netns/{self._host.namespace}") as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), "cannot enter the namespace")
