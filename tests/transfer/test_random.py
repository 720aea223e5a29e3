"""Sends, fetches, cancels, cuts and restarts on both sides, in a seeded order."""

import os
import random

from agentbridge.client import FINAL_STATUSES
from agentbridge.errors import BridgeError, NotFound
from agentbridge.limits import CHUNK_BYTES
from tests.support.brokers import later
from tests.transfer.support import ProxiedCase, noise, read_tree, write_tree

SEEDS = range(int(os.environ.get("AGENT_BRIDGE_SEEDS", "2")))
TREES = {
    "small": {"small": None, "small/a": b"a"},
    "large": {"large": None, "large/a": b"", "large/b": noise(5 * CHUNK_BYTES)},
}


class RandomTests(ProxiedCase):
    async def play(self, seed):
        chance, pcs = random.Random(seed), [self.desk, self.laptop]
        self.started, self.cancels = {}, []
        write_tree(self.source, TREES["small"] | TREES["large"])
        for pc in pcs:
            await pc.configure({"fetchRoots": [str(self.source)], "bulk": seed % 4 != 1})
        for _ in range(80):
            pc, other = chance.sample(pcs, 2)
            step = chance.choices([self.begin, self.cancel, self.cut, self.restart, self.wait], [6, 4, 1, 0.5, 6])[0]
            await step(chance, pc, other)
            for _ in range(chance.choice([0, 0, 1, 3])):
                await self.pause()
        for cancel in self.cancels:
            await cancel
        await self.reconnected(self.laptop, self.desk)
        for id, (name, receiver) in self.started.items():
            status = await self.until(lambda id=id: self.agreed(id), step=0.02)
            self.assertIn(status, ("completed", "cancelled"), await receiver.transfer(id) if status == "failed" else "")
            if status == "completed":
                self.assertEqual(read_tree(receiver.home.inbox / id), TREES[name])
                self.assertEqual(len(await receiver.mail(conversation=id)), 1)
        for pc in pcs:
            await self.until(lambda pc=pc: not (pc.transfer_service.slots or pc.transfer_service.space.reserved))

    async def agreed(self, id):
        """One that was cancelled before it was offered is unknown at the other end."""
        statuses = set()
        for pc in self.desk, self.laptop:
            try:
                statuses.add((await pc.transfer(id))["status"])
            except NotFound:
                statuses.add("cancelled")
        return statuses.pop() if len(statuses) == 1 and statuses <= set(FINAL_STATUSES) else None

    async def begin(self, chance, pc, other):
        name = chance.choice(list(TREES))
        if chance.random() < 0.7:
            self.started[await self.send(name, to=f"{other.name}/console", sender=pc)] = name, other
        else:
            fetch = await pc.fetch_files(pc.console, f"{other.name}/console", [str(self.source / name)])
            self.started[fetch["id"]] = name, pc

    async def cancel(self, chance, pc, _):
        if self.started:
            cancel = later(pc.cancel(chance.choice(list(self.started)[-2:])))
            self.cancels.append(cancel.addErrback(lambda failure: failure.trap(BridgeError)))

    async def cut(self, *_):
        self.proxy.cut()

    async def restart(self, _, pc, other):
        await pc.restart()

    async def wait(self, chance, *_):
        self.clock.advance(chance.choice([0.1, 1, 2]))


for number in SEEDS:
    setattr(RandomTests, f"test_seed_{number}", lambda self, seed=number: later(self.play(seed)))
