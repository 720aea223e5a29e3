"""What an address means, also while its session or its PC is away, and what a sender is told of dead ends."""

from agentbridge import limits
from agentbridge.errors import InvalidInput, NotFound
from tests.mail.test_outbox import AwayCase
from tests.support.brokers import BrokerCase, later
from tests.support.means import wine_lacks
from tests.support.stranger import Stranger, new_id, peer

HOUR = 3600


def states(sent):
    return {each["to"]: each["state"] for each in sent["states"]}


class PairCase(BrokerCase):
    async def setUp(self):
        super().setUp()
        self.desk, self.laptop = await self.paired()

    async def on_desk(self, *arguments, **details):
        session = await self.desk.session(*arguments, **details)
        await self.desk.verify("laptop")
        return session


class NodeCase(BrokerCase):
    async def setUp(self):
        super().setUp()
        self.desk, self.node = await self.pc("desk"), Stranger(self)

    async def answered(self, wire, to, copies=1):
        sending = later(self.desk.say(to, "hello"))
        for _ in range(copies):
            wire.answer(await wire.next("send"), delivered=True)
        return await sending


class SpellingTests(AwayCase):
    async def test_letter_case_and_ids_mean_the_same_while_apart(self):
        reader = await self.desk.session(agent="codex")
        sent = [await self.laptop.say(f"desk/{name}", name) for name in ("Codex-App", reader.id, "CODEX-APP", "Later")]
        self.desk.leave(reader)
        await self.desk.restart()
        await self.come_back()
        reader, newcomer = await self.desk.session(agent="codex"), await self.desk.session("later", cwd="/work/other")
        mail = await self.desk.mail(reader)
        self.assertEqual([each["id"] for each in mail], [each["id"] for each in sent[:3]])
        self.assertEqual(await self.desk.bodies(newcomer), ["Later"])
        self.assertEqual((await self.desk.status())["leftMail"], [{"name": "marker", "count": 1, "bytes": 15}])
        await self.desk.mark_read(reader, [each["id"] for each in mail])
        self.assertEqual([await self.laptop.state(each["id"]) for each in mail], ["read"] * 3)

    async def test_names_that_differ_only_in_case_keep_their_own_mail(self):
        upper, lower = await self.desk.session("Bot"), await self.desk.session("bot", cwd="/work/other")
        self.desk.leave(upper)
        await self.desk.say("Bot", "upper")
        self.desk.leave(lower)
        self.assertEqual(await self.desk.bodies(await self.desk.session("bot", cwd="/work/other")), [])

    async def test_a_group_is_refused_while_apart_and_not_taken_for_a_name(self):
        for group in ("desk/*", "desk/claude", "desk/project:app"):
            await self.refused(self.laptop.say(group, "x"), "desk is not connected", "Only mail for a name can wait")


class UnknownNameTests(PairCase):
    async def notices(self, pc, session=None):
        for _ in range(3):
            self.clock.advance(limits.TICK_SECONDS)
            await pc.unread(pc.console)
            await self.laptop.verify("desk")
        return [each for each in await pc.mail(session) if "notice" in each]

    async def test_a_bare_name_that_only_a_paired_pc_has_is_refused_with_the_address(self):
        await self.on_desk("codex-work")
        await self.refused(self.laptop.say("Codex-Work", "x"), "Write desk/codex-work.", kind=NotFound)
        await self.desk.stop()
        await self.laptop.restart()
        await self.refused(self.laptop.say("codex-work", "x"), "Write desk/codex-work.")
        self.assertEqual((await self.laptop.say("laptop/codex-work", "meant"))["state"], "stored")
        self.laptop.leave(await self.laptop.session("codex-work"))
        self.assertEqual(
            (await self.laptop.say("codex-work", "x"))["states"], [{"to": "codex-work", "state": "stored"}]
        )

    async def test_a_slip_is_pointed_out_and_can_be_withdrawn_on_either_pc(self):
        await self.on_desk(agent="codex")
        for pc, prefix in [(self.desk, ""), (self.laptop, "desk/")]:
            sent = await pc.say(f"{prefix}codx-app", "regretted")
            fate = {"to": f"{prefix}codx-app", "state": "stored", "unknown": True, "nearest": f"{prefix}codex-app"}
            self.assertEqual(sent["states"], [fate])
            self.assertIn(f"Did you mean {prefix}codex-app?", sent["note"])
            for _ in range(2):
                self.assertEqual(await pc.cancel(sent["id"]), {"id": sent["id"], "cancelled": True})
            self.assertEqual(await pc.state(sent["id"]), "cancelled")
        kept = await self.laptop.say("desk/codx-app", "kept")
        self.assertEqual(await self.desk.bodies(await self.desk.session("codx-app")), ["kept"])
        self.assertFalse((await self.laptop.cancel(kept["id"]))["cancelled"])

    async def test_the_sender_is_told_once_of_what_is_unclaimed_after_an_hour(self):
        first, *_ = [
            await self.laptop.say(to, "x") for to in ("desk/nobody", "desk/nobody", "desk/late", "here", "bot")
        ]
        await self.laptop.cancel((await self.laptop.say("regretted", "x"))["id"])
        self.desk.leave(await self.on_desk("late"))
        await self.laptop.session("bot")
        await self.on_desk("late")
        await self.laptop.restart()
        await self.reconnected(self.laptop, self.desk)
        self.assertEqual(await self.notices(self.laptop), [])
        self.clock.advance(HOUR)
        await self.until(lambda: self.laptop.mail(reply_to=first["id"]), step=0.1)
        remote, local = await self.notices(self.laptop)
        self.assertEqual((remote["notice"], remote["replyTo"]), ({"kind": "unclaimed"}, first["id"]))
        self.assertIn("to desk/nobody is still unclaimed after an hour, like 1 more", remote["body"])
        self.assertIn("Nobody called here has been on this PC", local["body"])

    async def test_only_console_withdraws_anothers_message_and_its_writer_is_told(self):
        writer, other = await self.desk.session(), await self.desk.session(cwd="/work/other")
        own, taken = [await self.desk.say("console,nobody", body, writer) for body in "ab"]
        await self.refused(self.desk.cancel(own["id"], other), "No transfer or sent message", kind=NotFound)
        self.assertEqual((await self.desk.cancel(own["id"], writer))["tooLate"], ["console"])
        for _ in range(2):
            await self.desk.cancel(taken["id"])
        (notice,) = await self.desk.mail(writer)
        self.assertEqual((notice["notice"], notice["replyTo"]), ({"kind": "withdrawn"}, taken["id"]))


class WakeTests(PairCase):
    async def test_the_result_says_why_nobody_is_woken_on_either_pc(self):
        reader = await self.on_desk()

        async def why(**options):
            both = [await self.desk.say(reader.name, "x", **options), await self.laptop.say("desk/claude-app", "x")]
            return [sent["states"][0].get("wontWake") for sent in both]

        self.assertEqual(await why(wake=False), [None, "no-path"])
        await self.desk.describe(reader, wake_available=True)
        self.assertEqual(await why(), [None, None])
        await self.desk.configure({}, wake=False)
        self.assertEqual(await why(), ["off", "off"])
        self.assertIn("waking is turned off", (await self.laptop.say("desk/claude-app", "x"))["note"])

    async def test_status_names_a_session_that_is_out_of_wakes(self):
        pc = await self.pc("tablet", {"wake": {"perHour": 1}})
        reader, writer = await pc.session(), await pc.session(agent="codex")
        await pc.describe(reader, wake_available=True, activity="idle")
        await pc.say(reader.name, "first", writer)
        await pc.await_wake(reader, 5)
        self.assertEqual((await pc.say(reader.name, "second", writer))["states"][0]["wontWake"], "budget")
        self.assertEqual((await pc.status())["outOfWakes"], [reader.name])

    async def test_a_reader_that_is_waiting_needs_no_wake(self):
        script = await self.on_desk("script", agent="other")
        for pc, to in [(self.desk, "script"), (self.laptop, "desk/script")]:
            waiting = later(self.desk.inbox(script, wait=60))
            sent = await pc.say(to, "x")
            self.assertNotIn("note", sent)
            await waiting
            await self.desk.mark_read(script, [sent["id"]])

    async def test_approval_is_shown_to_our_brokers_and_is_busy_to_others(self):
        wire, session = await Stranger(self).dial(self.desk), await self.desk.session()
        self.desk._mail.waker.describe(session, activity="busy", awaits_approval=True)
        await self.desk.verify("laptop")
        await wire.sync()
        for pc in (self.desk, self.laptop):
            self.assertIn("approval", [each.get("activity") for each in (await pc.peers())["peers"]])
        self.assertEqual(
            (wire.peers[session.name]["activity"], "awaitsApproval" in wire.peers[session.name]), ("busy", False)
        )


class SeveralRecipientsTests(PairCase):
    async def test_lists_and_groups_share_a_conversation_and_each_has_a_state(self):
        claude, codex = await self.on_desk(), await self.on_desk(agent="codex")
        await self.on_desk(job_of="claude-app")
        await self.laptop.session("here")
        for to, expected in {
            "desk/*": ["desk/claude-app", "desk/codex-app"],
            " Desk / Claude ": ["desk/claude-app"],
            "*": ["here"],
            "laptop/*, desk/codex,desk/Codex-App,": ["here", "desk/codex-app"],
        }.items():
            self.assertEqual((await self.laptop.say(to, "x"))["recipients"], expected)
        sent = await self.laptop.say("desk/*,here,desk/away", "to all")
        delivered = dict.fromkeys(["desk/claude-app", "desk/codex-app", "here"], "delivered")
        self.assertEqual((sent["state"], states(sent)), ("stored", {**delivered, "desk/away": "stored"}))
        for reader in (claude, codex):
            self.assertEqual(len(await self.desk.mail(reader, conversation=sent["conversationId"])), 1)
        await self.desk.mark_read(codex, [sent["id"]])
        fates = (await self.laptop.sent(self.laptop.console, sent["id"]))["messages"]
        self.assertEqual([each["state"] for each in fates], ["delivered", "read", "delivered", "stored"])

    async def test_one_bad_address_sends_nothing(self):
        await self.refused(self.laptop.say("console,tablet/x", "x"), "No paired PC")
        await self.refused(self.laptop.say("console,desk/codex", "x"), "No session of the kind codex is online on desk")
        await self.refused(self.laptop.say(",".join(map(str, range(257))), "x"), "at most 256", kind=InvalidInput)
        self.assertEqual(await self.laptop.mail(), [])

    async def test_a_repeated_id_sends_nothing_twice(self):
        id, reader = new_id(), await self.on_desk()
        results = [await each for each in [later(self.laptop.say("desk/*,console", "once", id=id)) for _ in range(2)]]
        self.desk.leave(reader)
        await self.laptop.restart()
        results.append(await self.laptop.say("desk/*,console", "once", id=id.upper()))
        self.assertEqual(
            {(each["id"], each["conversationId"]) for each in results}, {(id, results[0]["conversationId"])}
        )
        self.assertEqual(await self.laptop.bodies() + await self.desk.bodies(await self.desk.session()), ["once"] * 2)
        await self.refused(self.laptop.say("console", "another", id=id), "Another message has that id")


class PrivateFolderTests(PairCase):
    async def keep_private(self, folder):
        await self.desk.configure({"privateFolders": [str(folder)]})
        await self.desk.verify("laptop")

    async def test_its_sessions_are_to_other_pcs_as_if_they_had_never_been(self):
        secret = self.desk.folder / "secret"
        await self.keep_private(secret)
        await self.laptop.say("desk/Hidden", "came before it")
        hidden = await self.on_desk("hidden", cwd=secret / "app")
        await self.on_desk("neighbour", cwd=f"{secret}-not")
        self.assertEqual([await self.laptop.sees(f"desk/{name}") for name in ("hidden", "neighbour")], [False, True])
        for name in ("hidden", "HIDDEN", hidden.id):
            sent = await self.laptop.say(f"desk/{name}", "from afar")
            self.assertEqual(sent["states"], [{"to": f"desk/{name}", "state": "stored", "unknown": True}])
            self.assertEqual(await self.laptop.state(sent["id"]), "stored")
        self.assertTrue((await self.laptop.cancel(sent["id"]))["cancelled"])
        await self.refused(self.desk.say("laptop/console", "x", hidden), "private folder")
        await self.desk.say("hidden", "from here")
        await self.desk.restart()
        await self.reconnected(self.laptop, self.desk)
        await self.laptop.say("desk/hidden", "while it is away")
        hidden = await self.desk.session("hidden", cwd=secret / "app")
        self.assertEqual(await self.desk.bodies(hidden), ["from here"])
        self.assertEqual([each["body"] for each in (await self.desk.history(hidden))["messages"]], ["from here"])

    async def test_the_setting_takes_hold_at_once_and_through_a_link(self):
        wine_lacks("symbolic links")
        real, link = self.desk.folder / "real", self.desk.folder / "link"
        real.mkdir()
        link.symlink_to(real)
        session = await self.on_desk("hidden", cwd=real)
        await self.keep_private(link)
        self.assertFalse(await self.laptop.sees("desk/hidden"))
        await self.laptop.say("desk/hidden", "withheld")
        self.assertEqual(await self.desk.bodies(session), [])
        waiting = later(self.desk.mail(session, wait=60))
        await self.keep_private(self.desk.folder / "other")
        self.assertTrue(await self.laptop.sees("desk/hidden"))
        await self.until(lambda: waiting.called)
        self.assertEqual([each["body"] for each in await waiting], ["withheld"])

    async def test_a_name_that_was_seen_before_it_became_private_is_forgotten_once_mail_finds_nobody(self):
        await self.on_desk("hidden", cwd=self.desk.folder)
        await self.laptop.say("desk/Hidden", "in time")
        await self.keep_private(self.desk.folder)
        sent = await self.laptop.say("desk/hidden", "too late")
        await self.laptop.restart()
        await self.reconnected(self.laptop, self.desk)
        self.assertNotIn("Did you mean", (await self.laptop.say("desk/hiden", "x"))["note"])
        self.assertTrue((await self.laptop.cancel(sent["id"]))["cancelled"])

    async def test_what_was_withheld_goes_to_the_next_who_has_the_name_in_public(self):
        await self.keep_private(self.desk.folder)
        self.desk.leave(await self.desk.session("ann", cwd=self.desk.folder))
        await self.laptop.say("desk/ann", "withheld")
        public = await self.desk.session("ann")
        self.assertEqual(await self.desk.bodies(public), ["withheld"])
        self.assertEqual(len((await self.desk.history(public, search="withheld"))["messages"]), 1)
        self.assertNotIn("leftMail", await self.desk.status())


class NodeTests(NodeCase):
    async def test_an_unavailable_peer_is_listed_and_gets_mail(self):
        self.node.peers = [peer("busy", unavailable=True)]
        wire = await self.node.dial(self.desk)
        self.assertTrue(await self.desk.sees("node/busy"))
        sent = await self.answered(wire, "node/*")
        self.assertEqual(sent["states"], [{"to": "node/busy", "state": "delivered", "wontWake": "no-path"}])

    async def test_a_project_address_picks_no_subagent_and_no_group_of_two(self):
        app, both = {"projectAddress": "project:app", "projectGroup": "a"}, {"projectAddress": "project:both"}
        self.node.peers = [
            peer("helper", subagent=True, projectMain=True, **app),
            peer("busy", unavailable=True, **app),
            peer("plain", startedAt=9, **app),
            *(peer(group, projectGroup=group, **both) for group in "ab"),
        ]
        wire = await self.node.dial(self.desk)
        self.assertEqual((await self.answered(wire, "node/project:app"))["recipients"], ["node/plain"])
        await self.refused(self.desk.say("node/project:both", "x"), "ambiguous", "node/a, node/b")
        await self.refused(self.desk.say("node/project:none", "x"), "No session of 'project:none'")

    async def test_each_copy_has_an_id_of_its_own_and_the_spelling_that_it_goes_by(self):
        (await self.node.dial(self.desk)).hang_up()
        await self.last_error(self.desk, "node", "ended")
        await self.desk.say("node/Codex-App,node/New", "while apart")
        self.node.peers.append(peer("new"))
        wire = await self.node.dial(self.desk)
        first, second = [(await wire.next("send"))["message"] for _ in range(2)]
        self.assertEqual((first["recipient"], second["recipient"]), ("codex-app", "new"))
        self.assertEqual((first["id"] == second["id"], first["conversationId"]), (False, second["conversationId"]))
