"""Mail, transfers, sessions and reconnects, over and over. Memory, threads and descriptors must level off."""

import filecmp
import os
import time

from agentbridge import limits
from agentbridge.client import Client
from tests.soak.scene import Scene, report, require_no_traceback, vitals
from tests.support.processes import eventually, paired_processes, scratch_folder

SECONDS = 180
MESSAGES = 100
FILES = 20
# From the middle of the run to its end. SQLite's cache and the allocator's arenas fill slowly.
ALLOWED_MIB = 8
# The reactor, the workers, which start as they are needed, and BLAKE3's own.
MOST_THREADS = 1 + 16 + os.cpu_count()


def run():
    with Scene() as scene:
        brokers = desk, laptop = paired_processes(scene)
        tree = _make_tree(scene)
        samples, deadline = [], time.monotonic() + SECONDS
        while time.monotonic() < deadline:
            _round(desk, laptop, tree)
            _round(laptop, desk, tree)
            for broker in brokers:
                broker.call("clean", older_than_days=0, inbox=True, apply=True)
            samples.append([vitals(broker) for broker in brokers])
        rounds = 2 * len(samples)
        report("done", {"messages": rounds * MESSAGES, "transfers": 2 * rounds, "reconnects": rounds})
        for broker, series in zip(brokers, zip(*samples, strict=True), strict=True):
            _require_level(broker.name, series)
            require_no_traceback(broker)


def _make_tree(scene):
    tree = scratch_folder(scene) / "tree"
    tree.mkdir()
    for number in range(FILES):
        (tree / f"{number}.bin").write_bytes(os.urandom(1000 if number else 4 * limits.MIB))
    return tree


def _round(sender, receiver, tree):
    """The link is broken while mail and a transfer are on their way."""
    to = f"{receiver.name}/reader"
    with Client(sender.home) as writer, Client(receiver.home) as reader:
        reader.join("reader")
        eventually(lambda: any(peer["name"] == to for peer in writer.peers()))
        writer.cancel(writer.send_files(to, tree)["id"])
        id = writer.send_files(to, tree)["id"]
        bodies = [f"{id} {number}" for number in range(MESSAGES)]
        pending = [writer.submit("send", to=to, body=body) for body in bodies]
        dialler = sender if sender.name == "laptop" else receiver
        # Any port will do for the side that dials, and another program may take the old one meanwhile.
        for enabled in (False, True):
            dialler.call("configure", changes={"enabled": enabled, "port": 0})
        for sending in pending:
            sending.result()
        assert writer.transfer(id, wait=120)["status"] == "completed", writer.transfer(id)
        names = os.listdir(tree)
        assert filecmp.cmpfiles(tree, receiver.home / "inbox" / id / "tree", names, shallow=False)[0] == names
        eventually(lambda: any(each["body"] == bodies[-1] for each in reader.inbox()))
        unread = reader.inbox()
        assert [each["body"] for each in unread if each["body"].startswith(id)] == bodies
        reader.mark_read(unread)
        writer.mark_read(writer.inbox())


def _require_level(name, series):
    """Each quarter counts by its lowest sample, since a leak raises the floor and passing work does not."""
    quarters = [series[len(series) * part // 4 : len(series) * (part + 1) // 4] for part in range(4)]
    floors = {sign: [min(sample[sign] for sample in quarter) for quarter in quarters] for sign in series[0]}
    report(f"{name}, by quarter", floors)
    assert floors["MiB"][-1] <= floors["MiB"][1] + ALLOWED_MIB
    assert floors["descriptors"][-1] <= floors["descriptors"][0]
    assert max(sample["threads"] for sample in series) <= MOST_THREADS
