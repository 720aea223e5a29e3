"""Edits, commits, sends and applies in any order lose nothing. `AGENT_BRIDGE_SEEDS=1:50` runs many, at length."""

import os
import random
from unittest import mock

from agentbridge.projects import cleaning
from tests.projects.support import ProjectCase
from tests.support.means import UNDER_WINE

SEEDS = os.environ.get("AGENT_BRIDGE_SEEDS")
STEPS = 120 if SEEDS else 15 if UNDER_WINE else 45
SHARED = "".join(f"slot {number}\n-\n-\n-\n" for number in range(8))


class Play:
    """Each side has its own files and its own lines of a shared one, so any conflict is a false one."""

    def __init__(self, case, seed):
        self.case = case
        self.random = random.Random(seed)
        self.sides = [case.here, case.there]
        # The latest state of everything, wherever it was written.
        self.files = {}
        self.lines = SHARED.split("\n")
        self.waiting = [[], []]
        self.counter = 0

    def step(self):
        moves = [self.edit] * 5 + [self.send, self.apply] * 3 + [self.commit, self.apply_and_undo, self.collect]
        self.random.choice(moves)(self.random.randrange(2))

    def edit(self, side):
        folder, name = self.sides[side], f"side{side}/{self.random.choice('abc')}/{self.random.randrange(2)}"
        self.counter += 1
        if self.random.random() < 0.5:
            line = 4 * (2 * self.random.randrange(4) + side)
            self.lines[line] = f"edit {self.counter}"
            folder.edit(line, self.lines[line], "shared.txt")
        elif name in self.files and self.random.random() < 0.4:
            del self.files[name]
            folder.write({name: None})
        else:
            self.files[name] = self.random.choice([b"", b"\0"]) + self.random.randbytes(20).hex().encode()
            folder.write({name: self.files[name]})

    def commit(self, side):
        folder = self.sides[side]
        if self.random.random() < 0.3:
            folder.git("switch", "-qC", f"branch{self.random.randrange(3)}")
        folder.git("add", "-A", "--", ".", ":!draft.txt")
        amend = ["--amend"] if self.random.random() < 0.3 and folder.head() != self.case.root else []
        folder.git("commit", "-q", "--allow-empty", "-m", f"at {self.counter}", *amend)

    def collect(self, side):
        self.sides[side].git("gc", "-q", "--prune=now")

    def send(self, side):
        self.waiting[1 - side].append(self.case.send(self.sides[side], self.sides[1 - side]))

    def apply(self, side):
        """Mostly the newest, but also one that was skipped, or was applied before."""
        if not self.waiting[side]:
            return None
        sent = self.random.choice(self.waiting[side][-self.random.choice([1, 1, 3, 100]) :])
        applied = self.case.apply(sent, self.sides[side])
        self.case.assertEqual(applied["conflicts"], [])
        self.check_own(side)
        return applied["written"] and sent

    def apply_and_undo(self, side):
        folder = self.sides[side]
        before = folder.files()
        if sent := self.apply(side):
            self.case.apply(sent, folder, undo=True)
            self.case.assertEqual(folder.files(), before)

    def check_own(self, side):
        found = self.sides[side].files()
        own = [{name: data for name, data in each.items() if f"side{side}" in name} for each in (found, self.files)]
        self.case.assertEqual(*own)
        self.case.assertEqual(found["shared.txt"].decode().split("\n")[4 * side :: 8], self.lines[4 * side :: 8])


class RandomTests(ProjectCase):
    def play(self, seed):
        self.enterContext(mock.patch.object(cleaning, "_MOST_PACKS", 6))
        self.root = self.repository(**{"shared.txt": SHARED}).head()
        if seed % 2:
            self.clone()
        self.carry(self.here.write({"draft.txt": "never committed"}), self.there)
        play = Play(self, seed)
        for _ in range(STEPS):
            play.step()
        self.carry(self.here, self.there)
        self.carry(self.there, self.here)
        self.assert_alike()
        for side in (0, 1):
            play.check_own(side)
            play.sides[side].git("fsck", "--no-dangling")


for each in range(*map(int, (SEEDS or "0:2").split(":"))):
    setattr(RandomTests, f"test_seed_{each}", lambda self, seed=each: self.play(seed))
