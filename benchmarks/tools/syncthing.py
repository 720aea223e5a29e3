"""Two connected Syncthing instances, driven through their REST API."""

import json
import os
import shutil
import time
import urllib.request
import uuid
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from benchmarks.bench import Bench
from benchmarks.inputs import Source
from benchmarks.processes import LOOPBACK, TRANSFER_SECONDS, Failed, output_of, unused_port, wait_until
from benchmarks.tools.tool import Delivery, Tool

_OPTIONS = {
    "globalAnnounceEnabled": "false",
    "localAnnounceEnabled": "false",
    "relaysEnabled": "false",
    "natEnabled": "false",
    "crashReportingEnabled": "false",
    "urAccepted": "-1",
    "autoUpgradeIntervalH": "0",
    "stunKeepaliveStartS": "0",
    "reconnectionIntervalS": "5",
    "setLowPriority": "false",
}


class _Instance:
    def __init__(self, bench: Bench) -> None:
        home, self._api_port = bench.folder(), unused_port()
        self.address = f"tcp://{LOOPBACK}:{unused_port()}"
        output_of("syncthing", "generate", "--home", home, "--no-port-probing")
        config = ElementTree.parse(home / "config.xml")
        for option, value in {**_OPTIONS, "listenAddress": self.address}.items():
            config.find(f"options/{option}").text = value
        config.find("gui/address").text = f"{LOOPBACK}:{self._api_port}"
        config.write(home / "config.xml")
        self.id = config.find("device").get("id")
        self._key = config.findtext("gui/apikey")
        server = bench.start("syncthing", "serve", "--home", home, "--no-browser", "--no-restart", "--no-upgrade")
        server.await_port(self._api_port)

    def ask(self, method: str, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        url = f"http://{LOOPBACK}:{self._api_port}/rest/{path}"
        request = urllib.request.Request(url, data, {"X-API-Key": self._key}, method=method)
        with urllib.request.urlopen(request, timeout=TRANSFER_SECONDS) as response:
            return json.loads(response.read() or "null")

    def share(self, folder: str, path: Path, other: _Instance) -> None:
        settings = {"id": folder, "path": str(path), "fsWatcherEnabled": False, "pullerDelayS": 0}
        self.ask("POST", "config/folders", {**settings, "devices": [{"deviceID": other.id}]})

    def is_sharing(self, folder: str, other: _Instance) -> bool:
        accepted = self.ask("GET", f"db/completion?folder={folder}&device={other.id}")["remoteState"] == "valid"
        return accepted and self.holds(folder, 0)

    def holds(self, folder: str, files: int) -> bool:
        status = self.ask("GET", f"db/status?folder={folder}")
        return (status["state"], status["localFiles"], status["needTotalItems"]) == ("idle", files, 0)

    def await_files(self, folder: str, files: int) -> None:
        """It looks only when a folder's state changes, since polling would take time from the transfer."""
        deadline, seen = time.monotonic() + TRANSFER_SECONDS, 0
        while not self.holds(folder, files):
            if time.monotonic() > deadline:
                raise Failed(f"Syncthing took over {TRANSFER_SECONDS} s")
            for event in self.ask("GET", f"events?events=StateChanged&since={seen}&limit=1&timeout=1"):
                seen = event["id"]


class Syncthing(Tool):
    name = "syncthing"
    method = (
        "two running, connected instances that share an empty folder, from the request to scan until the receiver "
        "is idle with every file; at normal priority and with no delay before pulling"
    )
    commands = ("syncthing",)
    version_command = ("syncthing", "--version")

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._sender, self._receiver = _Instance(bench), _Instance(bench)
        self._receiver.ask("POST", "config/devices", {"deviceID": self._sender.id})
        self._sender.ask(
            "POST", "config/devices", {"deviceID": self._receiver.id, "addresses": [self._receiver.address]}
        )

    def send(self, source: Source) -> Delivery:
        sender, receiver = self._sender, self._receiver
        folder, origin, destination = uuid.uuid4().hex, self._bench.folder(), self._bench.folder()
        sender.share(folder, origin, receiver)
        receiver.share(folder, destination, sender)
        wait_until(lambda: sender.is_sharing(folder, receiver) and receiver.is_sharing(folder, sender), "Syncthing")
        if source.path.is_dir():
            shutil.copytree(source.path, origin / source.path.name, copy_function=os.link)
        else:
            os.link(source.path, origin / source.path.name)
        os.sync()

        began = time.perf_counter()
        sender.ask("POST", f"db/scan?folder={folder}")
        receiver.await_files(folder, source.files)
        seconds = time.perf_counter() - began

        # Otherwise the next round would copy its blocks from this folder instead of transferring them.
        for instance in (sender, receiver):
            instance.ask("DELETE", f"config/folders/{folder}")
        shutil.rmtree(origin)
        return Delivery(seconds, destination / source.path.name)
