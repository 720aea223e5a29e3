"""The files of a home, as an editor, a crash or a failing disk might leave them."""

import json

from twisted.trial.unittest import SynchronousTestCase

from agentbridge import config
from agentbridge.errors import BridgeError
from agentbridge.home import Home
from agentbridge.network.keyfile import KeyStore
from agentbridge.system.files import make_private_folder
from agentbridge.transfer.engine import journal
from tests.fuzz.campaign import Campaign
from tests.fuzz.mutation import mutate_bytes, mutate_json
from tests.support.processes import scratch_folder

SECRET = "5e" * 32
PAIRING = {"id": "3f2b8c1e-7a4d-4e9b-9c55-0d1e2f3a4b5c", "name": "desk", "fingerprint": "ab" * 32, "key": SECRET}
KEYS = {
    "identity": {"id": "9d1b8c1e-7a4d-4e9b-9c55-0d1e2f3a4b5c", "key": SECRET},
    "invitations": [{"key": SECRET, "expiresAt": 1, "shortKey": SECRET}],
    "pairs": [{**PAIRING, "host": "127.0.0.1", "port": 1, "rotated": True, "pendingKey": SECRET}],
    "pinnedName": "laptop",
    "agentbridgeFormat": 1,
    "theirs": [1],
}
NETWORK = {"enabled": True, "name": "desk", "bind": "127.0.0.1", "port": 1, "fetchRoots": ["~/shared"], "theirs": 1}
CONFIG = {"network": NETWORK, "wake": {"perHour": 3}, "dashboardPort": 0, "agentbridgeFormat": 1, "theirs": [1]}


class FileFuzz(SynchronousTestCase):
    def setUp(self):
        self.home = Home(scratch_folder(self))
        make_private_folder(self.home.network)

    def fuzz(self, path, valid, use):
        """A file is either usable, or refused by name and left as it is."""
        path.touch(0o600)
        campaign = Campaign(self, 120)
        for random in campaign:
            content = mutate_json(random, valid)
            path.write_bytes(content)
            with campaign.trying(content):
                try:
                    use()
                    campaign.note("taken")
                except BridgeError as error:
                    campaign.note("refused")
                    self.assertIn(str(path), str(error))
                    self.assertNotIn(SECRET[:16], str(error))
                    self.assertEqual(path.read_bytes(), content)

    def test_keys(self):
        def use():
            store = KeyStore.open(self.home)
            store.save(store.keys)
            self.assertEqual(KeyStore.open(self.home).keys, store.keys)

        self.fuzz(self.home.keys, KEYS, use)

    def test_config(self):
        def use():
            saved = config.save_network(self.home.config, {"outboxSeconds": 7}, keep_name=False)
            self.assertEqual(config.load(self.home.config), saved)
            self.assertEqual(json.loads(self.home.config.read_bytes())["network"]["outboxSeconds"], 7)

        self.fuzz(self.home.config, CONFIG, use)

    def test_journals(self):
        """Damage loses records, but never invents one or spoils those that come later."""
        path = self.home.path / "journal"
        records = {(0, 2**18, b"a" * 32), (0, 2**19, b"b" * 32), (1, 7, b"c" * 32)}
        journal.append(str(path), [*sorted(records), (2, journal.PUBLISHED, bytes(32))])
        valid = path.read_bytes()
        campaign = Campaign(self, 200)
        for random in campaign:
            content = mutate_bytes(random, valid)
            path.write_bytes(content)
            with campaign.trying(content):
                published, marks = journal.recall(str(path))
                found = {(entry, end, mark) for entry, ends in marks.items() for end, mark in ends.items()}
                self.assertLessEqual(found, records)
                self.assertLessEqual(published, {2})
                journal.append(str(path), [(9, journal.PUBLISHED, bytes(32))])
                self.assertEqual(journal.recall(str(path)).published, published | {9})
                campaign.note(f"{len(found) + len(published)} kept")
