"""Files that wait like mail, and the note that goes with them."""

import json
import shutil

from agentbridge import limits
from agentbridge.errors import NotConnected
from tests.transfer.support import Gate, ProxiedCase, TransferCase, write_tree

WEEK = 7 * 24 * 3600


class QueueTests(TransferCase):
    async def test_files_for_a_sleeping_pc_and_a_closed_session_arrive_across_restarts_as_they_then_stand(self):
        self.desk.leave(await self.desk.session("reader"))
        await self.apart()
        id = await self.send(to="desk/Reader", session=await self.laptop.session("author"), message="Please look")
        await self.laptop.restart()
        waiting = await self.laptop.transfer(id)
        expected = {"status": "queued", "waitingFor": "desk to connect", "totalFiles": 5, "names": ["app"]}
        self.assertEqual(waiting, waiting | expected)
        self.tree["app/a-note.txt"] = b"rewritten meanwhile"
        write_tree(self.source, self.tree)
        await self.together()
        await self.arrives(id)
        (told,) = await self.desk.mail(await self.desk.session("reader"))
        self.assertEqual((told["from"]["name"], told["body"].partition("\n\n")[2]), ("laptop/author", "Please look"))

    async def test_a_caller_that_would_wait_is_refused_and_a_mistake_is_reported_at_once(self):
        await self.apart()
        await self.refused(self.send(queue=False), "desk is not connected", kind=NotConnected)
        await self.refused(self.send("absent"), "absent")
        self.assertEqual((await self.laptop.transfers())["transfers"], [])
        mistyped = await self.laptop.send_files(self.laptop.console, "desk/consol", ["app"], str(self.source))
        self.assertIn("Did you mean desk/console?", mistyped["note"])
        await self.laptop.configure({"outboxSeconds": 0})
        await self.refused(self.send(), "desk is not connected")

    async def test_a_name_that_nobody_has_had_takes_no_files(self):
        id = await self.send(to="desk/nobody")
        await self.fails(id, "no peer of that name", "agent-bridge peers")
        await self.refused(self.send(to="nobody"), "Nobody called nobody")
        self.assertFalse(self.desk.home.inbox.exists())

    async def test_a_private_session_neither_takes_nor_sends_files(self):
        await self.desk.configure({"privateFolders": [str(self.source)]})
        hidden = await self.desk.session("hidden", cwd=self.source)
        await self.fails(await self.send(to="desk/hidden"), "no peer of that name")
        await self.refused(self.send(to="laptop/console", session=hidden, sender=self.desk), "private")

    async def test_unfinished_transfers_are_listed_however_many_have_ended_since(self):
        self.patch(limits, "HISTORY_SHOWN", 3)
        await self.apart()
        waiting = await self.send()
        for _ in range(4):
            self.clock.advance(1)
            await self.laptop.cancel(last := await self.send())
        for _ in range(2):
            listed = [each["id"] for each in (await self.laptop.transfers())["transfers"]]
            self.assertEqual((len(listed), listed[0], listed[-1]), (3, last, waiting))
            await self.laptop.restart()

    async def test_both_ends_expire_with_a_notice(self):
        Gate(self)
        id = await self.send()
        await self.halfway(id)
        await self.laptop.configure({"enabled": False})
        await self.parted(self.laptop, self.desk)
        self.wall_step += WEEK + 1
        for pc, other in [(self.laptop, "desk"), (self.desk, "laptop")]:
            self.assertIn(
                f"expired while waiting for {other} to connect", (await self.reaches(pc, id, "failed", step=2))["error"]
            )
            self.assertIn("expired", (await pc.bodies())[0])

    async def test_one_that_was_cancelled_for_a_pc_that_never_returns_can_be_cleaned_in_the_end(self):
        Gate(self)
        id = await self.send()
        await self.halfway(id)
        await self.laptop.configure({"enabled": False})
        await self.desk.cancel(id)
        self.assertIn("\nFiles: app", (await self.desk.bodies())[0])
        self.wall_step += WEEK + 1

        async def cleanable():
            return (await self.desk.clean(1))["transfers"]["count"]

        await self.until(cleanable, step=2)

    async def test_a_sender_that_slept_past_the_limit_still_sends_on_waking(self):
        await self.apart()
        id = await self.send()
        self.wall_step += WEEK + 1
        self.clock.advance(1)
        await self.together()
        await self.arrives(id)

    async def test_nothing_expires_while_the_settings_cannot_be_read(self):
        await self.laptop.configure({"outboxSeconds": 10 * WEEK})
        await self.apart()
        id = await self.send()
        self.laptop.home.config.write_text(json.dumps({"network": {}})[:-1] + ",}")
        await self.laptop.restart()
        self.wall_step += 2 * WEEK
        self.clock.pump([1] * 100)
        self.assertEqual((await self.laptop.transfer(id))["status"], "queued")


class StaleOfferTests(ProxiedCase):
    async def test_files_sent_as_the_other_pc_falls_asleep_may_be_edited_until_it_wakes(self):
        self.proxy.stall()
        id = await self.send()
        await self.until(lambda: self.laptop.transfer_service.channel.open_requests)
        self.proxy.cut()
        self.proxy.resume()
        await self.parted(self.laptop, self.desk)
        shutil.rmtree(self.source / "app/nested")
        tree = {path: data for path, data in self.tree.items() if "nested" not in path} | {"app/a-note.txt": b"new"}
        write_tree(self.source, tree)
        await self.reconnected(self.laptop, self.desk)
        await self.arrives(id, tree)


class CoverTests(TransferCase):
    async def test_the_note_is_one_message_that_comes_with_the_files_and_takes_a_reply(self):
        gate = Gate(self)
        id = await self.send(message="Please evaluate this\n\nin full")
        await self.halfway(id)
        self.assertEqual(await self.desk.mail(), [])
        gate.open()
        await self.arrives(id)
        (told,) = await self.desk.mail()
        self.assertEqual(told["notice"], {"kind": "transfer", "transferId": id})
        self.assertTrue(told["body"].endswith(f"{self.inbox(id)}\n\nPlease evaluate this\n\nin full"))
        await self.desk.say(told["from"]["name"], "Done", reply_to=told["id"])
        self.assertEqual((await self.laptop.mail(conversation=id))[-1]["body"], "Done")

    async def test_both_ends_say_what_it_holds_who_sent_it_and_what_was_left_out(self):
        id = await self.send("app", exclude=["big.bin"])
        await self.arrives(id, {path: data for path, data in self.tree.items() if path != "app/big.bin"})
        sent, received = await self.laptop.transfer(id), await self.desk.transfer(id)
        self.assertEqual(
            (sent["from"], sent["to"], sent["paths"]), ("console", "desk/console", [str(self.source / "app")])
        )
        self.assertEqual((received["from"], received["to"], received["names"]), ("laptop/console", "console", ["app"]))
        self.assertIn("big.bin", received["skipped"][0])
        self.assertEqual(received["skipped"], sent["skipped"])
        self.assertNotIn(str(self.source), json.dumps(received))

    async def test_the_largest_cover_fits_beside_the_largest_page(self):
        await self.refused(self.send(message="x" * 32_001), "at most 32,000")
        project = {"name": "app", "summary": "\x01" * 3000, "changed": ["\x01" * 300] * 300}
        await self.arrives(await self.send(message="\x01" * 32_000, project=project))

    async def test_a_project_s_notice_has_the_call_that_applies_it(self):
        id = await self.send(message="Two fixes", project={"name": "app", "summary": "2 files\n\nchanged"})
        await self.arrives(id)
        ours, _, note = (await self.desk.bodies())[0].partition("\n\n")
        self.assertIn(f"`agent-bridge apply {id}`", ours)
        self.assertEqual(note, "Two fixes")


class OtherBrokerTests(TransferCase):
    network = (("bulk", False),)

    async def test_the_note_follows_the_files_as_a_message_once(self):
        id = await self.send(message="Please look")
        await self.arrives(id)
        await self.until(lambda: self.desk.mail(conversation=id, after=1))
        (self.laptop.home.transfers / "agentbridge.settled").unlink(missing_ok=True)
        await self.laptop.restart()
        await self.reconnected(self.laptop, self.desk)
        await self.laptop.transfer(id)
        await self.laptop.say("desk/console", "Last")
        self.assertEqual((await self.desk.bodies())[1:], ["Please look", "Last"])

    async def test_it_waits_for_a_recipient_of_the_same_name_and_kind(self):
        recipient, gate = await self.desk.session("reader"), Gate(self)
        await self.until(lambda: self.laptop.sees("desk/reader"))
        id = await self.send(to="desk/reader")
        await self.halfway(id)
        self.desk.leave(recipient)
        namesake = await self.desk.session("reader", agent="codex")
        self.cut_link()
        gate.open()
        await self.reconnected(self.laptop, self.desk)
        self.assertEqual((await self.laptop.transfer(id))["waitingFor"], "desk/reader to come online")
        self.desk.leave(namesake)
        await self.desk.session("reader")
        await self.arrives(id, step=0.02)

    async def test_a_fetch_that_leaves_files_out_is_not_done_without_that(self):
        id = (await self.desk.fetch_files(self.desk.console, "laptop/console", ["/app"], ["*.pt"]))["id"]
        await self.fails(id, "cannot leave files out", pc=self.desk)
