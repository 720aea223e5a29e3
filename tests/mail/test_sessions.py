"""Who is online, under which name, and who hears of mail that a session left."""

from agentbridge import limits
from agentbridge.errors import InvalidInput
from agentbridge.mail import orphans
from agentbridge.wire.schema import NAME
from tests.support.brokers import BrokerCase, later
from tests.support.stranger import Stranger, peer


class SessionCase(BrokerCase):
    async def setUp(self):
        super().setUp()
        self.desk = await self.pc("desk")

    async def name(self, cwd="/work/app", **details):
        return (await self.desk.session(cwd=cwd, **details)).name


class NameTests(SessionCase):
    async def test_any_folder_gives_a_valid_name(self):
        for folder, pattern in {
            "/work/My App": "claude-my-app",
            "/work/.dotfiles": "claude-dotfiles",
            "/work/Café (old)": "claude-cafe-old",
            "/work/项目": "claude-[0-9a-f]{4}",
            "/": "claude-[0-9a-f]{4}",
            "/work/" + "x" * 200: "claude-x{41}",
        }.items():
            self.assertRegex(await self.name(folder), f"^{pattern}$")

    async def test_a_restarted_session_finds_its_mail_and_a_namesake_folder_does_not(self):
        first, namesake = await self.name("/work/app"), await self.name("/backup/app")
        self.assertEqual(first, "claude-app")
        self.assertRegex(namesake, "^claude-app-[0-9a-f]{4}$")
        await self.desk.restart()
        await self.desk.say("claude-app", "for work")
        backup, work = await self.desk.session(cwd="/backup/app"), await self.desk.session(cwd="/work/app")
        self.assertEqual((backup.name, await self.desk.bodies(backup)), (namesake, []))
        self.assertEqual((work.name, await self.desk.bodies(work)), (first, ["for work"]))

    async def test_concurrent_sessions_are_numbered_and_a_freed_name_is_taken_again(self):
        sessions = [await each for each in [later(self.desk.session()) for _ in range(3)]]
        self.assertEqual([each.name for each in sessions], ["claude-app", "claude-app-2", "claude-app-3"])
        self.assertEqual(await self.name(agent="codex"), "codex-app")
        self.desk.leave(sessions[1])
        self.assertNotEqual(await self.name("/work/app-2"), "claude-app-2")
        self.assertEqual(await self.name(), "claude-app-2")

    async def test_a_chosen_name_in_use_is_numbered_within_the_limit(self):
        self.assertEqual([await self.name(name=" bot ") for _ in range(2)], ["bot", "bot-2"])
        self.assertEqual([await self.name(name="x" * 64) for _ in range(2)], ["x" * 64, "x" * 62 + "-2"])

    async def test_reserved_and_invalid_names_are_refused(self):
        for name in ("console", "Console", "agent-bridge"):
            await self.refused(self.name(name=name), "reserved", kind=InvalidInput)
        for name in ("", "a/b", "-a", "x" * 65, "*"):
            await self.refused(self.name(name=name), NAME.wanted, kind=InvalidInput)

    async def test_a_full_house_fits_a_snapshot_and_refuses_one_more(self):
        long = "\x01" * 4096
        for number in range(limits.SNAPSHOT_PEERS - 1):
            await self.name(long, name=f"{number:064}", job_of=long, session_id=long)
        await self.refused(self.name(), "256 peers are online")
        self.assertEqual(len((await Stranger(self).dial(self.desk)).peers), 256)


class HeirTests(SessionCase):
    async def told(self, session):
        """The notices. One is given to the database by the next tick, and that does its jobs in order."""
        self.clock.advance(limits.TICK_SECONDS + 1)
        await self.desk.unread(session)
        return [each["body"] for each in await self.desk.mail(session, sender="agent-bridge")]

    async def test_a_survivor_of_the_folder_is_told_and_may_read_it(self):
        codex, leaver, heir = [await self.desk.session(agent=kind) for kind in ("codex", "claude", "claude")]
        elsewhere = await self.desk.session(cwd="/work/other")
        sent = await self.desk.say(leaver.name, "unread")
        await self.refused(self.desk.inbox(heir, mailbox=leaver.name), "only your own mail")
        self.desk.leave(leaver)
        (notice,) = await self.told(heir)
        self.assertIn('left with 1 unread. To read that mail, use inbox with mailbox "claude-app"', notice)
        self.assertEqual(await self.told(codex) + await self.told(elsewhere), [])
        for outsider in (elsewhere, self.desk.console):
            await self.refused(self.desk.inbox(outsider, mailbox=leaver.name), "only your own mail")
        self.assertEqual([each["body"] for each in await self.desk.mail(heir, mailbox=leaver.name)], ["unread"])
        await self.desk.mark_read(heir, [sent["id"]], mailbox=leaver.name)
        self.assertEqual(await self.desk.state(sent["id"]), "read")

    async def test_a_chosen_name_is_handed_over_too(self):
        leaver, heir = await self.desk.session("bot"), await self.desk.session(agent="codex")
        await self.desk.say("bot", "unread")
        self.clock.advance(orphans.RETURN_SECONDS)
        self.desk.leave(leaver)
        self.assertEqual(len(await self.told(heir)), 1)
        self.assertEqual(len(await self.desk.mail(heir, mailbox="bot")), 1)

    async def test_mail_that_comes_after_the_leaving_is_told_of_once(self):
        leaver, heir = await self.desk.session(), await self.desk.session()
        self.desk.leave(leaver)
        self.assertEqual(await self.told(heir), [])
        for body in ("one", "two"):
            await self.desk.say(leaver.name, body)
        self.assertEqual(len(await self.told(heir)), 1)

    async def test_mail_left_by_the_last_session_is_told_to_the_next(self):
        await self.desk.session()
        await self.desk.say((await self.desk.session()).name, "for the second")
        for _ in range(2):
            await self.desk.restart()
            (notice,) = await self.told(await self.desk.session())
            self.assertIn('mailbox "claude-app-2"', notice)

    async def test_any_kind_is_told_of_mail_that_comes_later_and_a_script_is_not(self):
        leaver, script = await self.desk.session(), await self.desk.session("script", agent="other")
        self.desk.leave(leaver)
        await self.desk.say(leaver.name, "unread")
        self.assertEqual(await self.told(script), [])
        self.assertEqual(len(await self.told(await self.desk.session(agent="codex"))), 1)

    async def test_after_a_restart_it_waits_for_those_who_come_back(self):
        for kind in ("codex", "claude", "opencode"):
            await self.desk.session(agent=kind)
        await self.desk.say("claude-app,opencode-app", "unread")
        await self.desk.restart()
        heir = await self.desk.session("codex-app", agent="codex")
        self.assertEqual(await self.told(heir), [])
        await self.desk.session("opencode-app", agent="opencode")
        self.clock.advance(orphans.RETURN_SECONDS)
        (notice,) = await self.told(heir)
        self.assertIn('mailbox "claude-app"', notice)
        self.assertEqual([each["body"] for each in await self.desk.mail(heir, mailbox="claude-app")], ["unread"])


class SnapshotTests(SessionCase):
    async def test_follows_sessions_and_job_runners_and_holds_nobody_from_a_third_pc(self):
        wire = await Stranger(self).dial(self.desk)
        await Stranger(self, "third").dial(self.desk)
        session = await self.desk.session()
        runner = await self.desk.session(agent="codex", job_of=session.name)
        await wire.sync()
        self.assertRegex(runner.name, "^codex-job-[0-9a-f]{8}$")
        self.assertEqual(list(wire.peers), ["console", "claude-app", runner.name])
        entry = wire.peers[runner.name]
        self.assertEqual((entry["id"][:4], entry["jobAgent"], entry["jobParent"]), ("job:", "codex", "claude-app"))
        self.desk.leave(session)
        await wire.sync()
        self.assertEqual(list(wire.peers), ["console", runner.name])

    async def test_remote_peers_are_namespaced_and_go_with_the_link(self):
        node = Stranger(self)
        node.peers = [peer("runner", "other", jobAgent="codex", jobParent="boss")]
        node.peers.append(peer("stand-in", unavailable=True, pid=0, startedAt=0))
        wire = await node.dial(self.desk)
        _, runner = (await self.desk.peers())["peers"]
        named = {"name": "node/runner", "id": f"{node.id}/id-of-runner", "host": "node", "jobParent": "node/boss"}
        self.assertEqual(runner, {**named, "agent": "codex", "cwd": "/work/app", "wakeAvailable": False})
        await self.desk.unlink("node")
        await wire.hung_up()
        self.assertFalse(await self.desk.sees("node/runner"))
