"""Working with a broker of the first release."""

import contextlib
import sqlite3

from twisted.trial.unittest import SynchronousTestCase

from agentbridge.home import Home
from tests.support.processes import PATIENCE_SECONDS, BrokerProcess, eventually, scratch_folder
from tests.transfer.support import awkward_tree, read_tree, write_tree
from tests.upgrade.released import ReleasedBroker


class PairingTests(SynchronousTestCase):
    def test_mail_files_and_fetches_cross_both_ways_whichever_dials(self):
        source = write_tree(scratch_folder(self), awkward_tree())
        old = ReleasedBroker(self, "old", fetchRoots=[str(source)]).start()
        new = BrokerProcess(self, "new", fetchRoots=[str(source)]).start()
        with contextlib.closing(sqlite3.connect(Home(old.home).database)) as db:
            self.assertEqual(db.execute("PRAGMA user_version").fetchone(), (1,))
        for dialler, acceptor in [(old, new), (new, old)]:
            dialler.link_to(acceptor)
            for one, other in [(old, new), (new, old)]:
                self.exchange(one.client(), other.client(), f"{other.name}/console", source)
            old.call("unlink", pc="new")
            new.call("unlink", pc="old")

    def exchange(self, sender, recipient, address, source):
        eventually(lambda: any(peer["name"] == address for peer in sender.peers()))
        sent = sender.send(address, "hello")
        (message,) = recipient.inbox(conversation=sent["conversationId"])
        self.assertEqual((sent["state"], message["body"]), ("delivered", "hello"))
        recipient.mark_read([message])
        self.assertEqual(sender.sent(sent["id"])[0]["state"], "read")

        # Today's client may give arguments that the release does not know.
        paths = [str(source / "app")]
        sending = sender.call("send_files", to=address, paths=paths, cwd=str(source))["id"]
        fetching = sender.call("fetch_files", source=address, paths=paths)["id"]
        for id, receiver in [(sending, recipient), (fetching, sender)]:
            self.assertEqual(sender.transfer(id, wait=PATIENCE_SECONDS)["status"], "completed")
            self.assertEqual(read_tree(receiver.transfer(id)["inbox"]), awkward_tree())
