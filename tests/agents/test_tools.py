"""The tools, through the SDK's client. Each test tells a longer story, because processes are slow to start."""

import json
import re
from pathlib import Path

from twisted.trial.unittest import SynchronousTestCase

from agentbridge.agents import catalog
from agentbridge.agents.tools.glossary import for_tools
from agentbridge.agents.tools.parsing import parse
from agentbridge.errors import InvalidInput
from tests.agents.sessions import SdkSession, text_of
from tests.support.processes import BrokerProcess, eventually, paired_processes, scratch_folder

UUID = r"[0-9a-f-]{36}"


def bodies(text):
    return [body for _, body in re.findall(r"<(peer-message-\w+) .*>\n([\s\S]*?)\n</\1>", text)]


class CatalogTests(SynchronousTestCase):
    def test_only_looking_is_read_only(self):
        tools = catalog.listing()
        self.assertEqual(
            [t.name for t in tools if t.annotations.read_only_hint],
            ["peers", "inbox", "wait_for_message", "history", "network_status", "list_files"],
        )
        self.assertEqual(
            [t.name for t in tools if t.annotations.open_world_hint],
            ["send", "send_files", "fetch_files", "send_project"],
        )
        self.assertEqual(
            [t.name for t in tools if t.annotations.destructive_hint], ["apply_project", "cancel_transfer"]
        )

    def test_fits_claude_codes_cap_on_descriptions(self):
        self.assertLess(max(map(len, [catalog.INSTRUCTIONS, *(t.description for t in catalog.listing())])), 2048)

    def test_the_list_is_small(self):
        """Every session pays for it in tokens."""
        listing = [tool.model_dump(by_alias=True, exclude_none=True) for tool in catalog.listing()]
        self.assertLess(len(json.dumps({"tools": listing})), 10_000)

    def test_every_parameter_filled_in(self):
        for name, tool in catalog.TOOLS.items():
            schema = catalog.schema_of(tool)
            needed = dict.fromkeys(schema.get("required", []), "a")
            for filler in [None, "", " ", "null", "None", "undefined"]:
                filled = {key: filler for key in schema["properties"] if key != "search"}
                self.assertEqual(parse(name, filled | needed | {"unknown": None}), parse(name, needed))
        self.assertEqual(parse("history", {"limit": 0, "before": 0, "peer": "*"}), catalog.History())
        self.assertEqual([parse("history", {"search": word}).search for word in ("null", 404)], ["null", "404"])

    def test_one_for_a_list_and_a_list_for_one(self):
        for given, meant in [
            ("a b.txt", ["a b.txt"]),
            ('["a", "b"]', ["a", "b"]),
            ("[1]", ["[1]"]),
            ("null", ["null"]),
        ]:
            self.assertEqual(parse("send_files", {"to": "a", "paths": given}).paths, meant)
        for given, meant in [("*.log", ["*.log"]), ([""], []), ("[]", [])]:
            self.assertEqual(parse("send_files", {"to": "a", "paths": "b", "exclude": given}).exclude, meant)
        self.assertEqual(parse("send", {"to": ["a", "b"], "message": "null"}), catalog.Send(to="a,b", message="null"))

    def test_untidy_arguments(self):
        call = parse("send", {"to": " a ", "message": " b ", "reply_to": " AB\n", "conversation_id": ""})
        self.assertEqual((call.to, call.message, call.reply_to, call.conversation_id), ("a", " b ", "ab", None))
        self.assertEqual(parse("inbox", {"limit": None, "mark_read": "false"}), catalog.Inbox(mark_read=False))

    def test_wrong_arguments(self):
        for tool, arguments, words in [
            ("send", {"to": "a"}, "message: Field required"),
            ("send", {"to": "a", "message": "b", "replyTo": "c"}, "takes to, message, reply_to"),
            ("send", {"to": "a", "message": "x" * 200_001}, "at most 200000"),
            ("fetch_files", {"from": "a", "paths": []}, "paths: "),
            ("pair", {}, "The tools are peers"),
        ]:
            self.assertIn(words, str(self.assertRaises(InvalidInput, parse, tool, arguments)))


class GlossaryTests(SynchronousTestCase):
    def test_flags_and_commands_become_parameters_and_tools(self):
        for said, meant in [
            ("Use --exclude, or `--skip-unsafe`.", "Use `exclude`, or `skip_unsafe=true`."),
            ("Add `--include .env` to send it.", 'Add `include=".env"` to send it.'),
            ("Run `agent-bridge apply 1f 'a b' --undo`.", 'Run `apply_project(id="1f", into="a b", undo=true)`.'),
            ("Try `agent-bridge send-project TO`.", "Try `send_project`."),
            ("desk is away. Queue it with --no-wait. Or wait.", "desk is away. Or wait."),
            ("No such id. `agent-bridge transfers` lists them.", "No such id."),
            (
                "Run `agent-bridge configure --port 1`.",
                "Run `agent-bridge configure --port 1` (the user's command).",
            ),
            ("/a  b/--exclude and --odd are links.", "/a  b/--exclude and --odd are links."),
        ]:
            self.assertEqual(for_tools(said), meant)


class ToolTests(SynchronousTestCase):
    def test_two_agents_on_paired_pcs(self):
        shared = scratch_folder(self)
        desk, laptop = paired_processes(self, fetchRoots=[str(shared)])
        claude = SdkSession(self, desk.home, "--name", "ann", client="claude-code")
        codex = SdkSession(self, laptop.home, "--name", "bob", client="codex-mcp-client", folder=shared, mode="legacy")
        self.assertEqual(list(claude.tools()), list(catalog.TOOLS))
        eventually(lambda: "laptop/bob" in claude.call("peers"))
        self.assertIn(f"- laptop/bob: codex, cannot be woken, in {json.dumps(str(shared))}", claude.call("peers"))
        self.assertEqual(json.loads(claude.call("network_status"))["paired"][0]["name"], "laptop")

        waiting = codex.begin("wait_for_message", **{"from": "claude"})
        receipt = claude.call("send", to="laptop/bob", message="Ready?")
        question = re.match(rf"Message ({UUID}) is delivered", receipt)[1]
        self.assertIn(f'from="desk/ann" agent="claude" id="{question}"', text_of(waiting.result()))
        self.assertIn("is read", claude.call("wait_for_message", read_receipt_of=question))
        codex.call("send", to="desk/ann", message="Unrelated")
        codex.call("send", to="desk/ann", message="Yes", reply_to=question)
        answer = claude.call("wait_for_message", reply_to=question)
        self.assertEqual(bodies(answer), ["Yes"])
        self.assertTrue(answer.endswith("You have 1 unread message: call `inbox`."))
        self.assertEqual(json.loads(claude.call("network_status"))["unreadMessages"], 1)

        claude.call("inbox")
        self.files(claude, codex)
        self.projects(claude, codex)

        self.assertRegex(claude.call("send", to="laptop/bobb", message="Later"), r"is stored\..*laptop/bob\b")
        self.assertIn("laptop/bob", claude.refusal("send", to="bob", message="Which PC?"))
        several = claude.call("send", to=["laptop/bob", "nobody"], message="Both")
        self.assertIn("To: nobody (stored), laptop/bob (delivered)", several)
        self.assertNotIn("agent-bridge", several)
        self.assertEqual(bodies(claude.call("history", search="both")), ["Both"])
        self.assertIn("nowhere", claude.refusal("send", to="nowhere/bob", message="Hello"))
        codex.close()
        laptop.kill()
        eventually(lambda: not desk.call("network")["paired"][0]["connected"])
        queued = re.match(rf"Message ({UUID}) is queued", claude.call("send", to="laptop/bob", message="Asleep?"))[1]
        self.assertIs(json.loads(claude.call("cancel_transfer", id=queued))["cancelled"], True)
        self.assertEqual(json.loads(claude.call("send_files", to="laptop/bob", paths="kept.txt"))["status"], "queued")

    def files(self, claude, codex):
        for name in ("kept.txt", "left.log"):
            (claude.folder / name).write_text(name)
        sent = json.loads(claude.call("send_files", to="laptop/bob", paths=".", exclude=["*.log"], message="Look"))
        self.assertEqual((sent["status"], sent["files"], sent["paths"]), ("completed", 1, [str(claude.folder)]))
        self.assertNotIn("unreadMessages", sent)
        self.assertEqual(claude.call("inbox"), "No unread messages.")
        arrival = codex.call("wait_for_message")
        self.assertIn(f'holds="{claude.folder.name}"', arrival)
        self.assertEqual(bodies(arrival), ["Look"])
        inbox = Path(re.search(f"completed · {sent['id']} · (.*?{sent['id']})", arrival)[1])
        self.assertEqual([path.name for path in inbox.rglob("*.*")], ["kept.txt"])
        self.assertIs(json.loads(claude.call("cancel_transfer", id=sent["id"].upper()))["cancelled"], False)

        bob = {"from": "laptop/bob"}
        names = [f"{number:03}{'x' * 60}" for number in range(150)]
        for name in names:
            (codex.folder / name).write_text(name)
        pages = [json.loads(claude.call("list_files", path="*", **bob))]
        while "next" in pages[-1]:
            pages.append(json.loads(claude.call("list_files", path="*", after=pages[-1]["next"], **bob)))
        self.assertEqual([Path(entry["path"]).name for page in pages for entry in page["entries"]], names)
        self.assertGreater(len(pages), 1)
        fetched = json.loads(claude.call("fetch_files", paths=".", exclude=["0*", "1[0-3]*"], **bob))
        self.assertEqual(sorted(path.name for path in Path(fetched["inbox"]).glob("*/*")), names[140:])
        self.assertNotIn("waitingFor", fetched)
        self.assertEqual(json.loads(claude.refusal("fetch_files", paths="missing", **bob))["status"], "failed")

    def projects(self, claude, codex):
        (claude.folder / "app").mkdir()
        ours, theirs = claude.folder / "app" / "main.py", codex.folder / "copy" / "main.py"
        ours.write_text("one\n")
        sent = json.loads(claude.call("send_project", to="laptop/bob", path="app", message="Fix it"))
        self.assertEqual((sent["status"], sent["paths"]), ("completed", [str(ours.parent)]))
        applied = json.loads(codex.call("apply_project", id=sent["id"], into="copy"))
        self.assertEqual((applied["changed"], theirs.read_text()), (["main.py"], "one\n"))
        theirs.write_text("two\n")
        ours.write_text("three\n")
        back = json.loads(codex.call("send_project", to="desk/ann", path="copy"))["id"]
        stopped = json.loads(claude.refusal("apply_project", id=back))
        self.assertEqual((stopped["conflicts"], ours.read_text()), (["main.py"], "three\n"))
        self.assertIn("`merge=true`", " ".join(stopped["notes"]))
        claude.call("apply_project", id=back, merge=True)
        self.assertIn("<<<<<<<", ours.read_text())

    def test_reading(self):
        broker = BrokerProcess(self, "desk").start()
        console = broker.client()
        agent = SdkSession(self, broker.home)
        name = re.match(r"You are (\S+)\. Mail does not wake you", agent.call("peers"))[1]
        self.assertEqual(agent.call("wait_for_message", timeout_sec=0.01), "No message has come yet.")

        console.send(name, "Quiet", conversation="a:ack")
        for number in range(3):
            console.send(name, str(number))
        self.assertEqual(bodies(agent.call("inbox", mark_read=False, id="null", offset=0)), ["0", "1", "2"])
        self.assertEqual(bodies(agent.call("wait_for_message")), ["0"])
        both = [agent.begin("inbox", limit=1) for _ in range(2)]
        self.assertEqual(sorted(bodies(text_of(call.result())) for call in both), [["1"], ["2"]])
        self.assertIn("include_quiet", agent.call("inbox"))
        self.assertEqual(bodies(agent.call("inbox", include_quiet=True)), ["Quiet"])

        long = "".join(f"{number} \U0001f600\n" for number in range(3000))
        sent = console.send(name, long)
        agent.call("inbox", id=sent["id"], offset=len(long) - 1)
        pages = [agent.call("wait_for_message")]
        while rest := re.search(r"call `inbox` with (\{.*\})", pages[-1]):
            self.assertEqual(console.sent(sent["id"])[0]["state"], "delivered")
            # A model that only calls `inbox` again gets the next part too.
            pages.append(agent.call("inbox", **json.loads(rest[1]) if len(pages) % 2 else {}))
        self.assertEqual("".join(bodies("\n".join(pages))), long)
        self.assertLess(max(len(page.encode()) for page in pages), 10_000)
        self.assertEqual(agent.call("inbox"), "No unread messages.")

        pages = [agent.call("history", limit=3)]
        self.assertEqual(bodies(pages[0]), ["1", "2", long[:2000]])
        while rest := re.search(r"call `history` with (\{.*\})", pages[-1]):
            pages.append(agent.call("history", **json.loads(rest[1])))
        self.assertEqual("".join(bodies("\n".join(pages))[2:]), long)
        self.assertEqual(bodies(agent.call("history", before=re.search(r"before=(\d+)", pages[0])[1])), ["Quiet", "0"])
        console.send("console", "A quiet secret")
        self.assertIn(f'from="console" agent="other" to="{name} (read)"', agent.call("history", search="quiet"))
        self.assertIn("No mail of this folder", agent.call("history", search="secret"))

        patch = "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-old\r\n+new\r\n"
        console.send(name, patch)
        self.assertEqual(bodies(agent.call("inbox")), [patch.replace("\r", "\\r")])

        with broker.client("other-one", cwd=agent.folder):
            console.send("other-one", "Left behind")
            self.assertIn("only your own", agent.refusal("inbox", mailbox="other-one"))
        self.assertIn('mailbox "other-one"', agent.call("wait_for_message"))
        self.assertEqual(bodies(agent.call("inbox", mailbox="other-one")), ["Left behind"])
        self.assertEqual(agent.call("inbox", mailbox="other-one"), "No unread messages.")
