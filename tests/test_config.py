import json
from pathlib import Path

from twisted.trial.unittest import SynchronousTestCase

from agentbridge import config
from agentbridge.errors import BridgeError, InvalidInput
from tests.support.means import wine_lacks
from tests.support.processes import scratch_folder

SAMPLE = '{\n  "network": {"enabled": true, "name": "desk", "port": 5000},\n  "note": "café"\n}\n'


class ConfigCase(SynchronousTestCase):
    def setUp(self):
        self.path = scratch_folder(self) / "config.json"

    def write(self, document):
        self.path.write_text(json.dumps(document))

    def saved(self):
        return json.loads(self.path.read_bytes())

    def save(self, keep_name=False, **changes):
        return config.save_network(self.path, changes, keep_name=keep_name)


class LoadTests(ConfigCase):
    def refusal(self, content):
        self.path.write_bytes(content)
        text = str(self.assertRaises(BridgeError, config.load, self.path))
        self.assertIn(str(self.path), text)
        return text

    def test_without_a_file_nothing_is_exposed(self):
        network = config.load(self.path).network
        self.assertEqual(
            (network.enabled, network.bind, network.discovery, network.fetch_roots), (False, "127.0.0.1", False, [])
        )

    def test_forms_that_editors_save(self):
        expected = config.Config(network=config.NetworkSettings(enabled=True, name="desk", port=5000))
        for text in (SAMPLE, SAMPLE.replace("\n", "\r\n"), f"\n  {SAMPLE}\n\n"):
            for encoding in ("utf-8", "utf-8-sig", "utf-16"):
                self.path.write_bytes(text.encode(encoding))
                self.assertEqual(config.load(self.path), expected)

    def test_an_empty_file_is_the_defaults(self):
        self.path.write_bytes(b" \r\n")
        self.assertEqual(config.load(self.path), config.Config())

    def test_values_are_tidied(self):
        self.write({"network": {"name": " desk ", "bind": " LocalHost", "fetchRoots": ["~/shared/"]}})
        network = config.load(self.path).network
        self.assertEqual((network.name, network.bind), ("desk", "127.0.0.1"))
        self.assertEqual(network.fetch_roots, [str(Path.home() / "shared")])

    def test_a_stray_copy_of_a_setting_is_ignored(self):
        self.write({"bind": "10.0.0.1", "name": "other", "network": {"bind": "::1"}})
        self.assertEqual(config.load(self.path).network.bind, "::1")

    def test_each_refusal_names_its_cause(self):
        for content, cause in {
            b'{\n  "network": {},\n  // off\n}': "no comments",
            b'{\n  "network": {"port" 1}}': "line 2, column 22",
            b'{"note": "caf\xe9"}': "UTF-8",
            b"[]": "one JSON object",
            b'{"network": true}': "network must be an object",
            b'{"network": {"enabled": "false"}}': "network.enabled must be true or false",
            b'{"network": {"port": 70000}}': "network.port must be a whole number",
            b'{"network": {"name": "my pc"}}': "network.name must be 1 to 64 letters",
            b'{"network": {"bind": "desk.local"}}': "network.bind must be an IP address",
            b'{"network": {"fetchRoots": ["shared"]}}': "network.fetchRoots must hold absolute paths",
            b'{"network": {"enabled": true}, "network": {}}': '"network" appears twice',
            b'{"Network": {}}': 'must be spelled "network"',
            b'{"wake": {"per_hour": 1}}': 'must be spelled "perHour"',
            b'{"network": {"enable": true}}': 'must be spelled "enabled"',
            b'{"fetchRoots": []}': '"fetchRoots" belongs inside "network"',
            b'{"network": {"dashboardPort": 1}}': '"dashboardPort" belongs outside "network"',
            b'{"agentbridgeFormat": 2}': "newer agent-bridge",
        }.items():
            self.assertIn(cause, self.refusal(content))


class SaveTests(ConfigCase):
    def test_keeps_what_it_does_not_understand(self):
        self.write({"theme": "dark", "network": {"port": 5000, "relay": {"on": False}}})
        self.assertEqual(self.save(bind=" [::1] ").network.port, 5000)
        self.assertEqual(
            self.saved(), {"theme": "dark", "network": {"port": 5000, "relay": {"on": False}, "bind": "::1"}}
        )

    def test_enabling_writes_the_name_down(self):
        self.save(enabled=True)
        self.assertEqual(self.saved(), {"network": {"enabled": True, "name": config.default_name()}})

    def test_no_change_leaves_the_bytes_alone(self):
        for content in (SAMPLE.encode(), b'{"theme":"dark"}'):
            self.path.write_bytes(content)
            self.save()
            self.assertEqual(self.path.read_bytes(), content)

    def test_never_overwrites_a_file_that_does_not_parse(self):
        self.path.write_text("{oops")
        self.assertRaises(BridgeError, self.save, enabled=True)
        self.assertEqual(self.path.read_text(), "{oops")

    def test_a_bad_value_is_not_saved(self):
        self.assertIn("name must be", str(self.assertRaises(InvalidInput, self.save, name="my pc")))
        self.assertFalse(self.path.exists())

    def test_a_change_can_mend_a_bad_value(self):
        self.write({"network": {"port": "5000"}})
        self.assertEqual(self.save(port=5000).network.port, 5000)

    def test_a_pinned_name_stays(self):
        self.write({"network": {"name": "desk"}})
        self.assertIn("Unlink", str(self.assertRaises(BridgeError, self.save, keep_name=True, name="study")))
        self.save(keep_name=True, name="desk", port=1)
        self.assertEqual(self.saved(), {"network": {"name": "desk", "port": 1}})

    def test_a_root_behind_a_link_is_saved_both_ways_and_does_not_follow_it_later(self):
        wine_lacks("symbolic links")
        one, other, link = (self.path.with_name(name) for name in ("one", "other", "link"))
        link.symlink_to(one, target_is_directory=True)
        roots = self.save(fetchRoots=[str(link)]).network.fetch_roots
        self.assertEqual(roots, [str(one), str(link)])
        link.unlink()
        link.symlink_to(other, target_is_directory=True)
        self.assertEqual(self.save(fetchRoots=roots).network.fetch_roots, roots)

    def test_writes_through_a_link(self):
        wine_lacks("symbolic links")
        target = self.path.with_name("dotfile.json")
        target.write_text("{}")
        self.path.symlink_to(target)
        self.save(port=1)
        self.assertEqual(json.loads(target.read_text()), {"network": {"port": 1}})
