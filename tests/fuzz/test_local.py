"""Mutated lines on the local socket. Networking is off and stays off, so that no mutated address is ever dialled."""

from agentbridge import handshake
from tests.fuzz.campaign import SECONDS, Campaign
from tests.fuzz.mutation import confine, dump, mutate_json, mutate_value
from tests.fuzz.samples import broker, files, history, mail, pairings, projects, sessions
from tests.local.caller import LocalCase

ARGUMENTS = {
    op: arguments
    for subject in (broker, pairings, sessions, mail, history, files, projects)
    for op, arguments in subject.ARGUMENTS.items()
}


class LocalFuzz(LocalCase):
    timeout = LocalCase.timeout + SECONDS

    def test_every_operation_has_a_sample(self):
        """But for `configure`, which could turn networking on. Its input is fuzzed as config.json."""
        self.assertEqual(self.desk.operations.keys() - ARGUMENTS.keys(), {"configure"})

    async def test_arguments(self):
        folder = self.desk.folder / "files"
        (folder / "top").mkdir(parents=True)
        (folder / "top/a.txt").write_text("content")
        operations = [op for op, arguments in ARGUMENTS.items() for _ in range(1 + len(arguments))]
        campaign = Campaign(self, 250)
        for random in campaign:
            op = random.choice(operations)
            arguments = mutate_value(random, ARGUMENTS[op])
            if op == "send_files" and isinstance(arguments, dict):
                arguments |= {name: confine(arguments[name], folder) for name in arguments.keys() & {"paths", "cwd"}}
            line = dump({"id": 7, "op": op, "args": arguments})
            with campaign.trying(line):
                caller = await self.caller()
                if op != "join" and random.random() < 0.3:
                    self.assertIn("result", await caller.call("join", cwd="/work/app", pid=1))
                caller.say(line)
                caller.say({"abandon": 7})
                answer = await caller.hear()
                campaign.note("hung up" if answer is None else answer.get("kind", "done"))
                await caller.hang_up()

    async def test_requests(self):
        campaign = Campaign(self, 60)
        for random in campaign:
            line = mutate_json(random, random.choice([{"id": 7, "op": "status", "args": {}}, {"abandon": 7}]))
            with campaign.trying(line):
                caller = await self.caller()
                caller.say(line)
                campaign.note("answered" if await caller.call("peers") else "hung up")
                await caller.hang_up()

    async def test_greeting(self):
        """Nothing but the very proof opens the door."""
        campaign = Campaign(self, 60)
        for random in campaign:
            lines = [mutate_json(random, {"challenge": "ours"})]
            with campaign.trying(lines):
                caller = await self.connect()
                caller.say(lines[0])
                if greeting := await caller.hear():
                    proof = handshake.proof(self.token, "client", greeting["challenge"])
                    lines.append(mutate_json(random, {"proof": proof}))
                    caller.say(lines[1])
                    admitted = await caller.call("status") is not None
                    self.assertTrue(f'"{proof}"'.encode() in lines[1] or not admitted)
                campaign.note("greeted" if greeting else "hung up")
                await caller.hang_up()
