"""Plans and verdicts, against what each firewall's tool prints."""

import os
import shlex
import sys
from ipaddress import IPv4Interface
from unittest import mock

import psutil
from twisted.trial.unittest import SynchronousTestCase

from agentbridge.errors import BridgeError, InvalidInput
from agentbridge.system import firewall
from agentbridge.system.firewall import firewalld, macos, nftables, ufw, windows
from agentbridge.system.firewall.openings import listed, openings_for
from agentbridge.system.interfaces import Interface
from tests.support.means import windows_lacks
from tests.support.processes import scratch_folder
from tests.system.stand_ins import stand_in

PRESENT = [
    Interface("eth0", IPv4Interface("10.1.0.2/24"), "lan"),
    Interface("wg0", IPv4Interface("100.64.0.2/32"), "vpn"),
    Interface("docker0", IPv4Interface("172.17.0.1/16"), "virtual"),
]
LAN = openings_for(48148, False, PRESENT, None)
VPN = openings_for(48148, False, PRESENT, "wg0")


def on_vpn(name):
    return openings_for(48148, False, [Interface(name, IPv4Interface("100.64.0.2/32"), "vpn")], name)


class OpeningTests(SynchronousTestCase):
    def test_scope(self):
        udp = "UDP 48149 from 10.1.0.0/24"
        self.assertEqual(listed(openings_for(7, True, PRESENT, None)), f"TCP 7 from 10.1.0.0/24, {udp}")
        self.assertEqual(listed(openings_for(None, True, PRESENT, None)), udp)
        self.assertEqual(listed(openings_for(7, True, PRESENT, " WG0 ")), "TCP 7 on wg0")

    def test_an_unknown_interface_is_refused_with_the_known_ones(self):
        error = self.assertRaises(InvalidInput, openings_for, 7, True, PRESENT, "eth0; reboot")
        self.assertIn("eth0, wg0, docker0", str(error))

    def test_only_windows_applies(self):
        self.patch(sys, "platform", "linux")
        self.assertIn("only on Windows", str(self.assertRaises(BridgeError, firewall.apply, None, False)))


class ToolCase(SynchronousTestCase):
    def setUp(self):
        windows_lacks("a POSIX shell")
        self.folder = scratch_folder(self)
        self.enterContext(mock.patch.dict(os.environ, PATH=str(self.folder)))


class UfwTests(ToolCase):
    def inspect(self, openings, *rules, enabled="yes", default="deny", root=True):
        (self.folder / "ufw.conf").write_text(f"# ENABLED=yes starts it at boot\nENABLED={enabled}\n")
        status = "\n".join(["Status: active", f"Default: {default} (incoming), allow (outgoing)", *rules, ""])
        stand_in(self.folder, "ufw", {"status verbose": status} if root else {})
        return ufw.inspect(openings, self.folder / "ufw.conf")

    def test_off(self):
        self.assertIsNone(self.inspect(LAN, enabled="no"))

    def test_without_root_there_is_still_a_plan(self):
        finding = self.inspect(LAN + VPN, root=False)
        self.assertFalse(finding.allowed)
        self.assertEqual(
            finding.commands,
            [
                "sudo ufw allow in from 10.1.0.0/24 to any port 48148 proto tcp comment agent-bridge",
                "sudo ufw allow in on wg0 to any port 48148 proto tcp comment agent-bridge",
            ],
        )

    def test_the_first_matching_rule_decides(self):
        ours = "48148/tcp                  ALLOW IN    10.1.0.0/24                # agent-bridge"
        self.assertTrue(self.inspect(LAN, ours).allowed)
        self.assertTrue(self.inspect(LAN, default="allow").allowed)
        self.assertTrue(self.inspect(VPN, "48148/tcp on wg0           ALLOW IN    Anywhere").allowed)
        self.assertFalse(self.inspect(VPN, ours).allowed)
        self.assertFalse(self.inspect(LAN, "48148                      DENY IN     Anywhere", ours).allowed)
        self.assertFalse(self.inspect(LAN, ours.replace("tcp", "udp"), ours.replace("10.1.", "10.2.")).allowed)

    def test_an_interface_name_stays_one_word(self):
        (command,) = self.inspect(on_vpn("wg$(id);'")).commands
        self.assertIn("wg$(id);'", shlex.split(command))


class FirewalldTests(ToolCase):
    RULE = 'rule family="ipv4" source address="10.1.0.0/24" port port="48148" protocol="tcp" accept'

    def inspect(self, openings, *lines):
        listing = "\n  ".join(["home (active)", "source-ports: 48148/tcp", *lines, ""])
        zones = {"--get-default-zone": "public\n", "--get-zone-of-interface=eth0": "home\n"}
        stand_in(
            self.folder,
            "firewall-cmd",
            zones | dict.fromkeys(["--zone=home --list-all", "--zone=public --list-all"], listing),
        )
        return firewalld.inspect(openings)

    def test_not_running(self):
        stand_in(self.folder, "firewall-cmd", {})
        self.assertIsNone(firewalld.inspect(LAN))

    def test_rules_go_in_the_zone_of_each_interface(self):
        finding = self.inspect(LAN + VPN)
        lan, vpn, reload = map(shlex.split, finding.commands)
        self.assertFalse(finding.allowed)
        self.assertEqual(lan, ["sudo", "firewall-cmd", "--permanent", "--zone=home", f"--add-rich-rule={self.RULE}"])
        self.assertEqual(vpn[3], "--zone=public")
        self.assertIn('destination address="100.64.0.2"', vpn[4])
        self.assertEqual(reload[-1], "--reload")

    def test_our_rule_or_an_open_port_will_do(self):
        for line in (self.RULE, "ports: 22/tcp 48148/tcp", "ports: 1025-65535/tcp", "target: ACCEPT"):
            self.assertTrue(self.inspect(LAN, line).allowed)
        self.assertFalse(self.inspect(LAN, "ports: 48148/udp 1-1024/tcp").allowed)

    def test_a_rule_that_refuses_outranks_ours(self):
        for rule, allowed in {
            'rule port port="48000-49000" protocol="tcp" reject': False,
            'rule family="ipv4" source address="10.0.0.0/8" drop': False,
            'rule port port="22" protocol="tcp" drop': True,
            'rule service name="ssh" reject': True,
        }.items():
            self.assertEqual(self.inspect(LAN, self.RULE, rule).allowed, allowed, rule)

    def test_a_zone_that_may_not_be_read_is_not_called_empty(self):
        stand_in(self.folder, "firewall-cmd", {"--get-default-zone": "public\n"})
        self.assertIn("will not show its rules", firewalld.inspect(LAN).detail)


class UnreadableNftablesTests(ToolCase):
    def inspect(self, openings, *, service_on):
        stand_in(self.folder, "nft", {})
        stand_in(self.folder, "systemctl", {"is-active nftables": "active\n"} if service_on else {})
        return nftables.inspect(openings)

    def test_commands_are_offered_only_if_the_service_is_on(self):
        self.assertEqual(self.inspect(LAN, service_on=False).commands, [])
        self.assertIn("insert rule inet filter input", self.inspect(LAN, service_on=True).commands[0])

    def test_a_name_that_nft_cannot_quote_is_refused(self):
        self.assertRaises(BridgeError, self.inspect, on_vpn('wg";flush'), service_on=True)


class MacosTests(ToolCase):
    def inspect(self, state, verdict="Allow"):
        program = psutil.Process().exe().partition("/Contents/MacOS/")[0]
        apps = f"ALF: total number of apps = 1 \n\n1 :  {program} \n \t ( {verdict} incoming connections ) \n"
        answers = {"--getglobalstate": f"Firewall is so. (State = {state})\n", "--listapps": apps}
        return macos.inspect(str(stand_in(self.folder, "socketfilterfw", answers)))

    def test_verdicts(self):
        self.assertTrue(self.inspect(0, "Block").allowed)
        self.assertTrue(self.inspect(1).allowed)
        self.assertFalse(self.inspect(1, "Block").allowed)

    def test_blocking_everything_outranks_the_list(self):
        finding = self.inspect(2)
        self.assertFalse(finding.allowed)
        self.assertEqual(
            [shlex.split(each)[2] for each in finding.commands], ["--setblockall", "--add", "--unblockapp"]
        )


class WindowsTests(SynchronousTestCase):
    def judge(self, **changes):
        state = {"on": True, "rules": ["agent-bridge-TCP-48148-LocalSubnet"], "blocked": ["Any"], "public": []}
        return windows.judge(state | changes, LAN, r"C:\Python\python.exe")

    def test_verdicts(self):
        self.assertTrue(self.judge().allowed)
        self.assertTrue(self.judge(on=False, rules=[]).allowed)
        self.assertFalse(windows.judge(None, LAN, "python.exe").allowed)
        for changes, words in (
            ({"rules": []}, "no rule"),
            ({"blocked": [r"c:\python\python.exe"]}, "wf.msc"),
            ({"public": ["eth0"]}, "public network"),
        ):
            self.assertFalse(self.judge(**changes).allowed)
            self.assertIn(words, self.judge(**changes).detail)

    def test_lan_rules_leave_public_networks_closed(self):
        self.assertIn("-LocalPort 48148 -RemoteAddress LocalSubnet -Profile Private,Domain", windows.commands(LAN)[1])

    def test_an_interface_name_is_neither_code_nor_a_wildcard(self):
        _, command = windows.commands(on_vpn("Jo\u2019s 'vpn' [$x]"))
        self.assertIn("-InterfaceAlias 'Jo\u2019\u2019s ''vpn'' `[$x`]' ", command)
