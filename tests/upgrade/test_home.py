"""A home that the first release wrote opens whole."""

import contextlib
import sqlite3

from twisted.trial.unittest import SynchronousTestCase

from agentbridge.home import Home
from agentbridge.limits import MIB
from tests.support.processes import PATIENCE_SECONDS, eventually, scratch_folder
from tests.support.proxy import Proxy
from tests.transfer.support import noise, read_tree, write_tree
from tests.upgrade.released import ReleasedBroker


def format_of(pc):
    with contextlib.closing(sqlite3.connect(f"{Home(pc.home).database.as_uri()}?mode=ro", uri=True)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


class HomeTests(SynchronousTestCase):
    def test_its_pairing_names_mail_and_half_sent_file_carry_on(self):
        desk, laptop = ReleasedBroker(self, "desk").start(), ReleasedBroker(self, "laptop").start()
        proxy = Proxy(self, desk.port)
        laptop.link_to(desk, proxy.address)
        folder, tree = scratch_folder(self), {"big.bin": noise(24 * MIB)}
        with desk.client() as session:
            name = session.join(agent="codex", cwd=folder)["name"]
        writer = laptop.client()
        read, unread = (writer.send("desk/console", body) for body in ("read", "unread"))
        desk.call("mark_read", ids=[read["id"]])
        writer.send(f"desk/{name}", "for a session that left")

        proxy.cut_after(16 * MIB, stay_down=True)
        # Today's client may give arguments that the release does not know.
        id = writer.call("send_files", to="desk/console", paths=["big.bin"], cwd=str(write_tree(folder, tree)))["id"]
        eventually(lambda: not proxy.accepting and desk.call("transfer", id=id)["status"] == "paused")
        eventually(lambda: not laptop.call("network")["paired"][0]["connected"])
        queued = [writer.send("desk/console", f"queued {number}") for number in range(3)]
        self.assertEqual(({each["state"] for each in queued}, format_of(desk)), ({"queued"}, 1))
        kept, sent_before = desk.call("transfer", id=id)["bytes"], proxy.passed()
        self.assertGreater(kept, 0)

        for pc in (desk, laptop):
            pc.upgrade()
        proxy.accepting = True
        reader, writer = desk.start().client(), laptop.start().client()
        self.assertGreater(format_of(desk), 1)
        done = reader.transfer(id, wait=PATIENCE_SECONDS)
        self.assertEqual((done["status"], read_tree(done["inbox"])), ("completed", tree))
        self.assertLess(proxy.passed() - sent_before, 25 * MIB - kept)
        eventually(lambda: writer.sent(queued[-1]["id"])[0]["state"] == "delivered")
        letters = [each["body"] for each in reader.inbox() if "notice" not in each]
        self.assertEqual(letters, ["unread", "queued 0", "queued 1", "queued 2"])
        self.assertEqual([writer.sent(each["id"])[0]["state"] for each in (read, unread)], ["read", "delivered"])
        self.assertEqual([each["body"] for each in reader.call("history", search="read")["messages"]], ["read"])

        self.assertNotIn("unknown", writer.send(f"desk/{name.upper()}", "by another spelling")["states"][0])
        session = desk.client()
        self.assertEqual(session.join(agent="codex", cwd=folder)["name"], name)
        self.assertEqual([each["body"] for each in session.inbox()], ["for a session that left", "by another spelling"])
        self.assertEqual([pc.call("status")["problems"] for pc in (desk, laptop)], [[], []])
