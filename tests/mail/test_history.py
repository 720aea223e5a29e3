"""Looking back at mail, through real brokers."""

import sqlite3
import threading
from contextlib import closing

from hypothesis import given, settings
from hypothesis import strategies as st
from twisted.trial.unittest import SynchronousTestCase

from agentbridge import limits
from agentbridge.errors import InvalidInput
from agentbridge.mail import words
from agentbridge.mail.notices import notice
from agentbridge.mail.sql import history, index
from agentbridge.wire.ids import new_id
from agentbridge.wire.records import Sender
from tests.mail.disks import fill, locked, mount_small_disk
from tests.support.brokers import BrokerCase, later

DAY = 24 * 3600


async def found(pc, session=None, **filters):
    return [message["body"] for message in (await pc.history(session or pc.console, **filters))["messages"]]


class HistoryCase(BrokerCase):
    def setUp(self):
        super().setUp()

        async def start():
            self.desk = await self.pc("desk")

        return later(start())

    async def write(self, *bodies, to="console", **options):
        sending = [later(self.desk.say(to, body, **options)) for body in bodies]
        return [await each for each in sending]

    async def clean(self):
        return await self.desk.clean(older_than_days=30, apply=True)


class SearchTests(HistoryCase):
    async def test_words_phrases_and_prefixes(self):
        mail = ["The build is GREEN", "green build_step failed", "Café migrations", "NOT this OR that: (x) a\0b"]
        await self.write(*mail)
        for search, expected in [
            ("green BUILD", [0, 1]),
            ('"green build"', [1]),
            ("\u201cgreen build\u201d", [1]),
            ("build_step", [1]),
            ("cafe", [2]),
            ("migrat", []),
            ("migrat*", [2]),
            ("NOT", [3]),
            ('that: (x "OR', [3]),
            ("b - a", [3]),
            ("tags:c1", []),
            ("c*", [2]),
            (" ", [0, 1, 2, 3]),
        ]:
            self.assertEqual(await found(self.desk, search=search), [mail[number] for number in expected], search)
        await self.refused(found(self.desk, search="*?"), "has none", kind=InvalidInput)
        await self.refused(found(self.desk, search="a " * 33), "at most 32", kind=InvalidInput)

    async def test_scripts_without_spaces(self):
        mail = [
            "请修复数据库连接的bug吧",
            "東京のサーバーでテストが失敗",
            "서버에서 테스트가 실패했습니다",
            "การทดสอบล้มเหลว",
        ]
        await self.write(*mail)
        for number, searches in enumerate(
            [
                ["数据库", "修复", "库", "bug", "连接的bug"],
                ["サーバー", "ﾃｽﾄ 失敗", "京"],
                ["테스트", "서버"],
                ["ทดสอบ", "ล้ม"],
            ]
        ):
            for search in searches:
                self.assertEqual(await found(self.desk, search=search), [mail[number]], search)
        self.assertEqual(await found(self.desk, search="库数"), [])

    async def test_pages_in_both_directions(self):
        await self.write(*(f"word {number}" for number in range(7)), conversation="talk")
        for filters in [{}, {"search": "word"}, {"conversation": " Talk "}, {"peer": "Console"}]:
            pages = [await self.desk.history(self.desk.console, limit=3, **filters)]
            while pages[-1]["more"]:
                before = pages[-1]["messages"][0]["seq"]
                pages.append(await self.desk.history(self.desk.console, limit=3, before=before, **filters))
            numbers = ["".join(message["body"][-1] for message in page["messages"]) for page in pages]
            self.assertEqual(numbers, ["456", "123", "0"])
            self.assertEqual(await found(self.desk, after=2, limit=2, **filters), ["word 2", "word 3"])
        self.patch(limits, "INBOX_PAGE_CHARACTERS", 7)
        page = await self.desk.conversation("talk")
        self.assertEqual((len(page["messages"]), page["more"]), (2, True))
        self.assertEqual(await self.desk.unread(self.desk.console), {"unread": 7})

    async def test_by_peer(self):
        laptop = await self.pc("laptop")
        await laptop.link_to(self.desk)
        here, there = await self.desk.session("ann"), await laptop.session("ann")
        await self.desk.say("console", "from here", here)
        await laptop.say("desk/console", "from there", there)
        await self.desk.say("laptop/console", "to there", here)
        for peer, expected in [
            ("ANN", ["from here", "from there", "to there"]),
            ("Laptop/ann", ["from there"]),
            ("laptop/console", ["to there"]),
            ("laptop", ["from there", "to there"]),
            ("laptop/*", ["from there", "to there"]),
            ('bob" OR x', []),
        ]:
            self.assertEqual(await found(self.desk, peer=peer), expected, peer)
        self.assertEqual(await found(self.desk, here), ["from here", "to there"])
        self.assertEqual(await found(self.desk, peer="laptop", search="to"), ["to there"])

    async def test_clean_takes_the_words_out_of_the_file(self):
        self.patch(index, "_PURGE_PAGES", 1)
        for number in range(5):
            old = await self.write(f"zebrafish 斑马 {number}", *["filler " * 50] * 20, conversation=f"c{number % 2}")
            await self.desk.mark_read(self.desk.console, [each["id"] for each in old])
            self.assertEqual(len(await found(self.desk, search="zebrafish")), number + 1)
        await self.write("unread, so it stays", conversation="c0")
        last, *_ = await self.write("zebrafish again", conversation="c0")
        await self.desk.mark_read(self.desk.console, [last["id"]])
        await found(self.desk, search="again")
        self.clock.advance(31 * DAY)
        await self.clean()
        self.assertEqual(await found(self.desk, search="zebrafish"), [])
        (left,) = (await self.desk.conversations())["conversations"]
        self.assertEqual((left["id"], left["messages"], left["preview"]), ("c0", 1, "unread, so it stays"))
        await self.desk.stop()
        with closing(sqlite3.connect(self.desk.home.database)) as db:
            blocks = b"".join(block for (block,) in db.execute("SELECT block FROM search_data"))
        self.assertIn(b"nread", blocks)
        self.assertNotIn(b"ebrafish", blocks + self.desk.home.database.read_bytes())

    async def test_mail_is_not_held_up_while_the_index_catches_up(self):
        await self.write(*(f"old {number}" for number in range(60)))
        await self.desk.restart()
        self.patch(index, "_STEP_MESSAGES", 1)
        searching = later(found(self.desk, search="old", limit=100))
        await self.write("new")
        self.assertNoResult(searching)
        self.assertEqual(len(await searching), 60)

    async def test_the_index_gives_way_to_a_burst_and_then_catches_up_unasked(self):
        async def reached_after_a_tick():
            self.clock.advance(limits.TICK_SECONDS)
            for _ in range(3):
                await self.desk.unread(self.desk.console)
            with closing(sqlite3.connect(self.desk.home.database)) as db:
                return db.execute("SELECT reached FROM index_state").fetchone()[0]

        await self.write("calm")
        self.assertEqual(await reached_after_a_tick(), 1)
        await self.write(*["burst"] * 300)
        self.assertEqual([await reached_after_a_tick(), await reached_after_a_tick()], [1, 301])

    async def test_mail_does_not_wait_for_a_search(self):
        began, may_end, find = threading.Event(), threading.Event(), history.find
        self.addCleanup(may_end.set)

        def slow(db, lookup):
            began.set()
            may_end.wait()
            return find(db, lookup)

        await self.write("the first")
        self.patch(history, "find", slow)
        searching = later(found(self.desk, search="t*"))
        await self.until(began.is_set)
        sending = later(self.write("meanwhile"))
        await self.until(lambda: sending.called)
        may_end.set()
        self.assertEqual(await searching, ["the first"])

    async def test_a_full_disk_hides_no_mail_that_has_yet_to_be_indexed(self):
        await self.desk.stop()
        mount_small_disk(self, self.desk.home.path, 8)
        await self.desk.start()
        await self.write("last words", conversation="talk")
        hog = fill(self.desk.home.path)
        for filters in ({"search": "words"}, {"conversation": "talk"}):
            self.assertEqual(await found(self.desk, **filters), ["last words"])
        self.assertIn("disk is full", (await self.desk.status())["problems"][0])
        hog.unlink()
        self.assertEqual((await self.desk.conversations())["conversations"][0]["messages"], 1)


class WordTests(SynchronousTestCase):
    @settings(deadline=None, derandomize=True)
    @given(st.lists(st.sampled_from(["数", "据", "库", "の", "。", " ", " ab ", "-cd-"]), min_size=1), st.data())
    def test_any_stretch_of_a_text_is_found(self, pieces, data):
        start = data.draw(st.integers(0, len(pieces) - 1))
        stretch = "".join(pieces[start : data.draw(st.integers(start + 1, len(pieces)))])
        if not any(map(str.isalnum, stretch)):
            self.assertRaises(InvalidInput, words.expression, stretch)
            return
        with closing(sqlite3.connect(":memory:")) as db:
            db.execute("CREATE VIRTUAL TABLE search USING fts5 (words)")
            db.execute("INSERT INTO search VALUES (?)", [words.indexed("".join(pieces))])
            self.assertTrue(db.execute("SELECT 1 FROM search(?)", [words.expression(f'"{stretch}"')]).fetchone())


class FolderTests(HistoryCase):
    async def test_a_session_sees_only_its_own_folders_mail(self):
        claude, codex = await self.desk.session(), await self.desk.session(agent="codex")
        other = await self.desk.session(cwd="/work/other")
        await self.desk.say("console", "mine", claude, conversation="talk")
        await self.desk.say(codex.name, "next door", conversation="talk")
        theirs = await self.desk.say("console", "theirs", other, conversation="talk")
        await self.desk.mark_all_read(codex)
        await self.desk.restart()
        claude = await self.desk.session()
        for filters in [{}, {"conversation": "talk"}, {"peer": "console"}]:
            self.assertEqual(await found(self.desk, claude, **filters), ["mine", "next door"])
        for filters in [{"search": "theirs"}, {"peer": other.name}, {"id": theirs["id"]}]:
            self.assertEqual(await found(self.desk, claude, **filters), [])
            self.assertEqual(await found(self.desk, **filters), ["theirs"])

    async def test_a_name_that_moves_while_nothing_can_be_stored_shows_its_old_folder_no_new_mail(self):
        self.desk.leave(await self.desk.session("ann", cwd="/one"))
        await self.desk.unread(self.desk.console)
        with locked(self, self.desk):
            second = await self.desk.session("ann", cwd="/two")
            await self.desk.unread(second)
        await self.write("for two", to="ann")
        self.clock.advance(limits.TICK_SECONDS)
        self.assertEqual(await found(self.desk, await self.desk.session(cwd="/one")), [])
        self.assertEqual(await found(self.desk, second), ["for two"])

    async def test_a_name_takes_only_its_unread_mail_to_another_folder(self):
        await self.write("early", to="ann")
        first = await self.desk.session("ann", cwd="/one")
        (read,) = await self.write("read", to="ann")
        await self.desk.mark_read(first, [read["id"]])
        await self.desk.say("console", "sent", first)
        self.assertEqual(await found(self.desk, first), ["early", "read", "sent"])
        self.desk.leave(first)
        second = await self.desk.session("ann", cwd="/two")
        await self.write("later", to="ann")
        self.assertEqual(await found(self.desk, second), ["early", "later"])
        self.assertEqual(await found(self.desk, await self.desk.session(cwd="/one")), ["read", "sent"])


class ConversationTests(HistoryCase):
    async def notify(self, kind, conversation, body, **details):
        letter = notice(kind, new_id(), "console", conversation, body, self.runtime.now(), **details)
        await self.desk.broker._mail.mailboxes.notify(letter)

    async def listed(self, **options):
        return [each["id"] for each in (await self.desk.conversations(**options))["conversations"]]

    async def test_every_conversation_can_be_reached_with_its_true_count(self):
        await self.write(*["first"] * 1100, conversation="long")
        for number in range(4):
            await self.write("x", conversation=str(number), to="console" if number else "ann")
        page = await self.desk.conversations(limit=3)
        self.assertEqual([each["id"] for each in page["conversations"]], ["3", "2", "1"])
        self.assertEqual((page["more"], page["unread"]), (True, {"mail": 1103, "transfers": 0}))
        page = await self.desk.conversations(limit=3, before=page["conversations"][-1]["seq"])
        self.assertEqual([(each["messages"], each["unread"]) for each in page["conversations"]], [(1, 0), (1100, 1100)])
        self.assertFalse(page["more"])
        self.assertEqual(await self.listed(unread=True), ["3", "2", "1", "long"])

        self.assertEqual(await self.desk.mark_all_read(self.desk.console, "2"), {"marked": 1})
        self.assertEqual(await self.desk.mark_all_read(self.desk.console, through=1102), {"marked": 1101})
        self.assertEqual(await self.listed(unread=True), ["3"])
        self.assertEqual([each["unread"] for each in (await self.desk.conversation("1"))["messages"]], [False])
        self.assertEqual([each["unread"] for each in (await self.desk.conversation("3"))["messages"]], [True])

    async def test_notices_of_transfers_are_kept_apart(self):
        ann = Sender("a", "ann", "claude")
        await self.write("talk", conversation="talk")
        await self.notify("transfer-progress", "files-progress-1", "files: 5%", transfer="1")
        await self.notify("transfer", "bare", "files: 100%", transfer="bare", sender=ann)
        await self.notify("transfer", "answered", "files: 100%", transfer="answered", sender=ann)
        await self.notify("transfer", "noted", "files: 100%\n\nHave a look", transfer="noted", sender=ann)
        self.assertEqual(await self.listed(transfers=True), ["answered", "bare"])
        await self.write("Thanks", conversation="answered", to="ann")
        self.assertEqual(await self.listed(), ["answered", "noted", "talk"])
        page = await self.desk.conversations(transfers=True)
        self.assertEqual(
            [each["notice"] for each in page["conversations"]], [{"kind": "transfer", "transferId": "bare"}]
        )
        self.assertEqual(page["unread"], {"mail": 3, "transfers": 1})
        self.assertNotIn("files: 5%", await found(self.desk))

    async def test_mail_is_delivered_only_while_its_recipient_is_online(self):
        desk, laptop = await self.paired()
        ann = await desk.session("ann")
        await self.until(lambda: laptop.sees("desk/ann"))
        sent = await laptop.say("desk/ann", "Hello")
        self.assertEqual(await laptop.state(sent["id"]), "delivered")
        desk.leave(ann)

        async def is_stored():
            return await laptop.state(sent["id"]) == "stored"

        await self.until(is_stored)

    async def test_a_sleeping_pc_does_not_hold_up_a_conversation(self):
        desk, laptop, proxy = await self.paired_through_proxy()
        sent = await laptop.say("desk/console", "Hello")
        await desk.mark_read(desk.console, [sent["id"]])
        proxy.stall()
        looking, began = later(laptop.conversation(sent["conversationId"])), self.clock.seconds()
        await self.until(lambda: looking.called, step=0.01)
        self.assertEqual((await looking)["messages"][0]["state"], "delivered")
        self.assertLess(self.clock.seconds() - began, limits.RESULT_SECONDS)
