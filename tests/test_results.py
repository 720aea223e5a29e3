"""The types in `results.py` say what the broker really gives."""

import typing

from agentbridge import results
from tests.projects.support import ProjectCase
from tests.support.processes import PATIENCE_SECONDS


class ResultTests(ProjectCase):
    def assert_fits(self, value, kind):
        origin, arguments = typing.get_origin(kind), typing.get_args(kind)
        if typing.is_typeddict(kind):
            fields = typing.get_type_hints(kind)
            self.assertEqual((kind.__required_keys__ - value.keys(), value.keys() - fields.keys()), (set(), set()))
            for key in value:
                self.assert_fits(value[key], fields[key])
        elif origin is list:
            for item in value:
                self.assert_fits(item, *arguments)
        elif origin is typing.Literal:
            self.assertIn(value, arguments)
        else:
            self.assertIsInstance(value, kind)

    def assert_each_fits(self, values, kind):
        self.assertTrue(values)
        self.assert_fits(values, list[kind])

    def test_mail(self):
        sender, reader = self.laptop.client(), self.desk.client()
        self.assert_fits(reader.join("typed", cwd=self.folder), results.Peer)
        self.assert_each_fits(reader.peers(), results.Peer)
        for to in ("desk/typed", "desk/typde", "console"):
            self.assert_fits(sender.send(to, "hello"), results.Receipt)
        self.assert_each_fits(sender.sent(), results.SentMessage)
        self.assert_each_fits(reader.inbox(), results.Message)
        self.assert_each_fits(sender.history(), results.PastMessage)

    def test_files_and_projects(self):
        sender, receiver, folder = self.laptop.client(), self.desk.client(), self.repository().path
        options = {"message": "Here.", "exclude": ".git"}
        self.assert_fits(sender.send_files("desk/console", folder, **options), results.Started)
        self.assert_fits(sender.send_files("console", folder, **options), results.Copied)
        self.assert_fits(sender.send_project("console", folder), results.CopiedProject)
        self.assert_fits(sent := sender.send_project("desk/console", folder), results.StartedProject)
        self.assert_fits(sender.transfer(sent["id"], wait=PATIENCE_SECONDS), results.Progress)
        self.assert_fits(receiver.apply_project(sent["id"], self.there.path), results.Applied)
        self.assert_each_fits(receiver.transfers(), results.Progress)
        self.assert_each_fits(receiver.inbox(), results.Message)

    def test_fetching(self):
        folder, fetcher = self.there.write({"a": "a", "b": "b"}).path, self.laptop.client()
        self.desk.call("configure", changes={"fetchRoots": [str(folder)]})
        self.addCleanup(self.desk.call, "configure", changes={"fetchRoots": []})
        self.assert_fits(fetcher.list_files("desk/console", str(folder), limit=1), results.Page)
        self.assert_fits(started := fetcher.fetch_files("desk/console", str(folder)), results.Started)
        self.assert_fits(fetcher.transfer(started["id"], wait=PATIENCE_SECONDS), results.Progress)
