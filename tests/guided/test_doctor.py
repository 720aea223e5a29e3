"""Breaking real homes and brokers, and reading what `doctor` makes of it."""

import errno
import json
import os
import shutil
import socket
from unittest import mock

from twisted.trial.unittest import SynchronousTestCase

from agentbridge import limits
from agentbridge.cli.checks import others
from agentbridge.cli.checks.survey import survey
from agentbridge.home import Home
from tests.support.means import ON_WINDOWS, require, windows_lacks
from tests.support.namespaces import Lan
from tests.support.processes import BrokerProcess, eventually, paired_processes, scratch_folder

CLIENTS = ("claude", "codex", "opencode")


class DoctorCase(SynchronousTestCase):
    def setUp(self):
        """An account with no coding agents, whatever the real one has."""
        self.account = scratch_folder(self)
        self.enterContext(mock.patch.dict(os.environ, HOME=str(self.account), USERPROFILE=str(self.account)))
        for variable in ("XDG_CONFIG_HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR"):
            os.environ.pop(variable, None)
        which = shutil.which
        self.patch(shutil, "which", lambda name: which(name, path=self.account if name in CLIENTS else None))

    def failures(self, home):
        return {check.name: check.detail for check in survey(Home(home)) if not check.ok}


class NoBrokerTests(DoctorCase):
    def test_a_fresh_account_is_told_where_to_begin_and_left_untouched(self):
        failures = self.failures(self.account / "home")
        self.assertEqual(list(failures), ["broker", "networking"])
        self.assertIn("agent-bridge start", failures["broker"])
        self.assertIn("agent-bridge connect", failures["networking"])
        self.assertEqual(os.listdir(self.account), [])

    def test_damaged_files(self):
        home = Home(self.account)
        home.config.write_text('{"network": {"port": "80"}}')
        home.network.mkdir(mode=0o700)
        home.keys.touch(mode=0o600)
        failures = self.failures(home.path)
        self.assertIn("network.port must be", failures["config"])
        self.assertIn("is damaged", failures["keys"])

    def test_open_permissions(self):
        windows_lacks("file modes")
        home = Home(self.account)
        home.network.mkdir(mode=0o700)
        home.keys.touch()
        home.keys.chmod(0o644)
        home.path.chmod(0o777)
        advice = self.failures(home.path)["permissions"]
        self.assertIn(f"chmod 700 {home.path}", advice)
        self.assertIn(f"chmod 600 {home.keys}", advice)

    def test_a_home_that_is_another_accounts_is_the_only_finding(self):
        windows_lacks("owners that chown can change")
        Home(self.account).lock.touch()
        # Root may use any file, and the namespace tests are run as root.
        refusal = PermissionError(errno.EACCES, "Permission denied")
        with mock.patch("pathlib.Path.open", side_effect=refusal), mock.patch("os.geteuid", return_value=-1):
            (check,) = survey(Home(self.account))
        self.assertRegex(check.detail, "may not use .*agentbridge.lock.*chown")

    def test_only_unfinished_transfers_of_the_node_broker_are_named(self):
        home = Home(self.account)
        home.transfers.mkdir(parents=True)
        states = {
            "paused-one": '{"status": "paused"}',
            "running-one": '{"status": "running"}',
            "completed-one": '{"status": "completed"}',
            "our-one": '{"status": "paused", "agentbridgeFormat": 1}',
            "damaged-one": "[",
        }
        for id, state in states.items():
            (home.transfers / f"{id}.json").write_text(state)
        finding = self.failures(home.path)["node transfers"]
        self.assertEqual([id for id in states if id in finding], ["paused-one", "running-one"])
        for id in ("paused-one", "running-one"):
            (home.transfers / f"{id}.json").unlink()
        self.assertNotIn("node transfers", self.failures(home.path))

    def test_a_taken_port_a_loopback_bind_and_a_missing_fetch_root(self):
        squatter = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        desk = BrokerProcess(self, "desk", port=squatter.getsockname()[1], fetchRoots=[str(self.account / "gone")])
        failures = self.failures(desk.home)
        self.assertIn("configure --port", failures["port"])
        self.assertIn("configure --bind 0.0.0.0", failures["bind"])
        self.assertIn("gone is not a folder", failures["config"])

    def test_a_disk_that_cannot_take_files(self):
        self.patch(limits, "free_space_floor", lambda _: limits.SAFE_INTEGER)
        with mock.patch("os.link", side_effect=OSError(errno.EPERM, "Operation not permitted")):
            failures = self.failures(self.account)
        self.assertIn("exFAT", failures["hard links"])
        self.assertIn("agent-bridge clean", failures["free space"])

    def test_an_unregistered_client_and_the_node_plugin(self):
        program = self.account / ("codex.cmd" if ON_WINDOWS else "codex")
        program.touch(0o755)
        (self.account / "dashboard-key").touch()
        failures = self.failures(self.account)
        self.assertIn("agent-bridge install codex", failures["codex"])
        self.assertIn("dashboard-key", failures["node plugin"])
        self.assertNotIn("claude", failures)

    def test_macos_denying_the_local_network_is_told_from_a_pc_that_is_away(self):
        def check(error):
            report = {"interfaces": [{"name": "en0", "error": f"Cannot send to 10.1.0.255: {error}."}]}
            return others.check_local_network_permission({"paired": [], "discoveryDiagnostics": report})

        self.assertIn("Privacy & Security", check("No route to host").detail)
        self.assertTrue(check("Network is down").ok)


class RunningTests(DoctorCase):
    def test_a_sound_pair_passes_until_a_file_is_edited_or_a_pc_goes(self):
        desk, laptop = paired_processes(self)
        self.assertEqual((self.failures(desk.home), self.failures(laptop.home)), ({}, {}))
        edited = json.loads((laptop.home / "config.json").read_text())
        edited["network"]["outboxSeconds"] = 5
        (laptop.home / "config.json").write_text(json.dumps(edited))
        desk.kill()
        eventually(lambda: not laptop.call("network")["paired"][0]["connected"])
        failures = self.failures(laptop.home)
        self.assertIn("not loaded the new outboxSeconds", failures["config"])
        self.assertIn(f"no longer at 127.0.0.1:{desk.port}", failures["pairing desk"])

    def test_a_pc_that_unlinked_this_one_is_not_taken_for_one_that_is_away(self):
        desk, laptop = paired_processes(self)
        desk.call("unlink", pc="laptop")
        eventually(lambda: laptop.call("network")["paired"][0].get("unlinked"))
        failures = self.failures(laptop.home)
        self.assertEqual(list(failures), ["pairing desk"])
        self.assertRegex(failures["pairing desk"], "^desk has unlinked this PC")

    def test_a_pc_that_moved_behind_a_firewall(self):
        lan = Lan(self)
        require(shutil.which("nft"), "nftables")
        host = lan.host("10.1.0.1/24")
        laptop = BrokerProcess(self, "laptop", prefix=lan.host("10.1.0.2/24").prefix, discovery=True).start()
        desk = BrokerProcess(self, "desk", prefix=host.prefix, bind="10.1.0.1", port=48148, discovery=True).start()
        laptop.link_to(desk, "10.1.0.1")
        desk.kill()
        host.ip("address flush dev eth0", "address add 10.1.0.7/24 dev eth0")
        host.run("nft", "table inet filter { chain input { type filter hook input priority 0; policy drop; }; }")
        self.assertIn("does not have the address 10.1.0.1", self.run_doctor(desk)["bind"])

        desk.json("configure", "--bind", "0.0.0.0")
        desk.start()
        eventually(lambda: [hint["host"] for hint in laptop.call("network")["discovered"]] == ["10.1.0.7"])
        eventually(lambda: not laptop.call("network")["paired"][0]["connected"])
        self.assertIn("agent-bridge relink desk 10.1.0.7:48148", self.run_doctor(laptop)["pairing desk"])
        failures = self.run_doctor(desk)
        self.assertRegex(failures["firewall"], r"sudo .*10\.1\.0\.0/24")
        self.assertIn("laptop dials this PC", failures["pairing laptop"])
        self.assertNotIn("discovery", failures)

    def run_doctor(self, broker):
        done = broker.run("doctor", "--json")
        self.assertEqual(done.returncode, 1)
        return {check["name"]: check["detail"] for check in json.loads(done.stdout)["checks"] if not check["ok"]}
