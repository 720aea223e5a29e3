"""Each plan really carried out by nftables, ufw and firewalld, on a host in a network namespace."""

import json
import shlex
import shutil
import subprocess
import sys
from subprocess import DEVNULL, PIPE

from twisted.trial.unittest import SynchronousTestCase

from tests.support.means import require
from tests.support.namespaces import Lan
from tests.support.processes import eventually, scratch_folder

# All is imported first, since the other account may not be able to read this Python.
REVIEW = """
import encodings.utf_8_sig, json, os, sys
from agentbridge.system import firewall
os.setuid(int(sys.argv[2]))
print(json.dumps(firewall.review(48148, False, sys.argv[1] or None)))
"""
NOBODY = 65534
LISTEN = "import socket, sys; s = socket.create_server(('', 48148)); print(flush=True); sys.stdin.read()"
DIAL = "import socket, sys; print(socket.socket().connect_ex((sys.argv[1], 48148)) == 0)"
# A refusal, unlike a drop, needs no timeout to be seen.
CLOSED = "{ chain way-in { type filter hook input priority 0; policy drop; meta l4proto tcp reject with tcp reset; }; }"


class FirewallCase(SynchronousTestCase):
    def start(self, *programs):
        """`desk` listens on a LAN and a VPN. It has mounts of its own, so that no firewall touches this machine's."""
        lan, vpn = Lan(self), Lan(self)
        for program in programs:
            require(shutil.which(program), program)
        self.desk = lan.host("10.1.0.1/24").plug(vpn, "10.9.0.1/24", "wg0")
        self.neighbour, self.remote = lan.host("10.1.0.2/24"), vpn.host("10.9.0.2/24")
        listener = self.daemon("unshare", "--mount", "--propagation=private", sys.executable, "-Sc", LISTEN)
        listener.stdout.readline()
        # trial gives its workers a PYTHONPATH, which would break the firewalls that run on the system's own Python.
        self.desk.prefix = ["nsenter", f"--target={listener.pid}", "--net", "--mount", "env", "--unset=PYTHONPATH"]
        self.desk.run("mount", "-t", "tmpfs", "run", "/run")

    def daemon(self, *command):
        process = self.enterContext(
            subprocess.Popen([*self.desk.prefix, *command], stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
        )
        self.addCleanup(process.kill)
        return process

    def private_copy(self, folder):
        copy = shutil.copytree(folder, scratch_folder(self) / "copy")
        self.desk.run("mount", "--bind", str(copy), folder)
        return copy

    def review(self, interface="", user=0):
        review = json.loads(self.desk.run(sys.executable, "-c", REVIEW, interface, str(user)))
        return {**review["plan"], **review["status"]}

    def carry_out(self, review):
        self.assertEqual(review["state"], "unknown")
        for command in review["commands"]:
            self.desk.run(*shlex.split(command.removeprefix("sudo ")))

    def who_gets_in(self):
        callers = {"neighbour": (self.neighbour, "10.1.0.1"), "remote": (self.remote, "10.9.0.1")}
        return [name for name, (host, to) in callers.items() if "True" in host.run(sys.executable, "-Sc", DIAL, to)]

    def assert_plans_work(self):
        """The plan of an account that may not read the rules lets in the LAN alone, and then root's the VPN."""
        self.assertEqual(self.who_gets_in(), [])
        blind = self.review(user=NOBODY)
        self.assertRegex(blind["detail"], "only root can read|will not show its rules")
        self.carry_out(blind)
        self.assertEqual((self.who_gets_in(), self.review()["state"]), (["neighbour"], "allowed"))
        vpn = self.review("wg0")
        self.assertIn("no rule", vpn["detail"])
        self.carry_out(vpn)
        self.assertEqual((self.who_gets_in(), self.review("wg0")["state"]), (["neighbour", "remote"], "allowed"))


class NftablesTests(FirewallCase):
    def test_the_plan_gets_the_lan_alone_through_every_table(self):
        self.start("nft")
        self.assertEqual(self.review()["state"], "allowed")
        self.desk.run("nft", f"table inet first {CLOSED}; table ip second {CLOSED}")
        self.assertEqual(self.who_gets_in(), [])
        self.carry_out(self.review())
        self.assertEqual((self.who_gets_in(), self.review()["state"]), (["neighbour"], "allowed"))

    def test_the_plan_for_a_vpn_keeps_the_lan_out(self):
        self.start("nft")
        self.desk.run("nft", f"table inet first {CLOSED}")
        self.carry_out(self.review("wg0"))
        self.assertEqual((self.who_gets_in(), self.review("wg0")["state"]), (["remote"], "allowed"))


class UfwTests(FirewallCase):
    def test_the_plans_work_and_an_earlier_refusal_is_seen(self):
        self.start("ufw", "iptables")
        self.private_copy("/etc/ufw")
        defaults = self.private_copy("/etc/default") / "ufw"
        # No kernel setting or module, which are not all a namespace's own.
        defaults.write_text(
            'IPV6=no\nIPT_MODULES=""\nMANAGE_BUILTINS=no\nDEFAULT_APPLICATION_POLICY="SKIP"\n'
            'DEFAULT_INPUT_POLICY="REJECT"\nDEFAULT_OUTPUT_POLICY="ACCEPT"\nDEFAULT_FORWARD_POLICY="DROP"\n'
        )
        self.desk.run("ufw", "logging", "off")
        self.desk.run("ufw", "--force", "enable")
        self.assert_plans_work()
        self.desk.run("ufw", "insert", "1", "reject", "48000:49000/tcp")
        self.assertEqual((self.who_gets_in(), self.review()["state"]), ([], "unknown"))


class FirewalldTests(FirewallCase):
    def test_the_plans_work_and_a_refused_query_is_not_taken_for_an_answer(self):
        self.start("firewalld", "dbus-daemon")
        self.private_copy("/etc/firewalld")
        self.desk.run("mkdir", "/run/dbus")
        bus = self.daemon("dbus-daemon", "--system", "--nofork", "--nopidfile", "--print-address")
        bus.stdout.readline()
        self.daemon("firewalld", "--nofork", "--nopid", "--log-target=console")
        state = [*self.desk.prefix, "firewall-cmd", "--state"]
        eventually(lambda: subprocess.run(state, capture_output=True).returncode == 0)
        self.assert_plans_work()
