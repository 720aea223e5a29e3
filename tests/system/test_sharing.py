"""What Windows does to files: text mode, and readers that lock others out. Elsewhere these pass with no effort."""

import json
import os
import threading

from twisted.trial.unittest import SynchronousTestCase

from agentbridge.home import Home
from agentbridge.system import sharing
from agentbridge.system.files import replace_file, sync
from tests.cli.test_lifecycle import LifecycleCase
from tests.support.means import ON_WINDOWS
from tests.support.processes import scratch_folder
from tests.transfer.support import TransferCase, write_tree


class FileTests(SynchronousTestCase):
    def setUp(self):
        self.folder = scratch_folder(self)
        self.path = self.folder / "state"
        self.path.write_bytes(b"old\n\x1a")

    def test_a_sync_changes_nothing(self):
        sync([self.path], [self.folder])
        self.assertEqual(self.path.read_bytes(), b"old\n\x1a")

    def test_a_brief_reader_is_waited_for(self):
        self.patch(sharing, "_PATIENCE_SECONDS", 60)
        letting_go = threading.Timer(0.1, self.path.open("rb").close)
        letting_go.start()
        self.addCleanup(letting_go.join)
        replace_file(self.path, b"new")
        self.assertEqual((self.path.read_bytes(), os.listdir(self.folder)), (b"new", ["state"]))

    def test_a_reader_that_stays_is_written_past_only_on_request(self):
        self.patch(sharing, "_PATIENCE_SECONDS", 0)
        with self.path.open("rb"):
            if ON_WINDOWS:
                refusal = self.assertRaises(PermissionError, replace_file, self.path, b"new")
                self.assertIn("open in another program", refusal.strerror)
                self.assertEqual(self.path.read_bytes(), b"old\n\x1a")
            replace_file(self.path, b"new", even_if_held=True)
        self.assertEqual((self.path.read_bytes(), os.listdir(self.folder)), (b"new", ["state"]))


class BrokerTests(LifecycleCase):
    def test_the_settings_and_the_endpoint_may_be_open_in_an_editor(self):
        pc = self.broker().start()
        home = Home(pc.home)
        with home.config.open("rb"), home.endpoint.open("rb"):
            pc.call("configure", changes={"name": "renamed"})
            self.assertEqual(json.loads(home.config.read_bytes())["network"]["name"], "renamed")
            pc.json("stop")
            log = home.log.read_text(encoding="utf-8")
            self.assertIn("Stopped", log)
            self.assertNotIn("Traceback", log)
            self.assertEqual(pc.start().call("status")["problems"], [])


class TransferTests(TransferCase):
    async def test_files_arrive_whole_though_each_is_opened_as_it_is_published(self):
        self.tree["app/ends-in-control-z.bin"] = b"one\r\ntwo\n\x1a"
        write_tree(self.source, self.tree)
        link, held = os.link, []

        def scanned(part, *arguments, **options):
            held.append(open(part, "rb"))  # noqa: SIM115
            self.addCleanup(held[-1].close)
            link(part, *arguments, **options)

        self.patch(os, "link", scanned)
        await self.arrives(await self.send())
        self.assertEqual(len(held), sum(content is not None for content in self.tree.values()))
