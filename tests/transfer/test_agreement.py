"""Two ends that act at once, and PCs that would keep each other waiting."""

import errno
import threading

from agentbridge.transfer import manifests
from agentbridge.transfer.statefiles import StateFiles
from agentbridge.wire.records import STREAM
from tests.support.brokers import later
from tests.support.stranger import Stranger
from tests.transfer.support import Gate, ProxiedCase, write_tree


class AgreementTests(ProxiedCase):
    async def agree(self, id, status):
        for pc in self.desk, self.laptop:

            async def reached(pc=pc):
                return (await pc.transfer(id))["status"] == status

            await self.until(reached, step=0.01)

    async def finished_there_unheard(self):
        """The receiver completes, and its last answer is lost with the link."""
        write, saving, go_on = StateFiles.write, threading.Event(), threading.Event()

        def held(files, transfer):
            if (transfer.direction, transfer.status) == ("receive", "completed"):
                saving.set()
                go_on.wait()
            write(files, transfer)

        self.patch(StateFiles, "write", held)
        self.addCleanup(go_on.set)
        id = await self.send()

        async def all_is_acknowledged():
            progress = await self.progress(self.laptop, id)
            return saving.is_set() and progress["files"] == progress["totalFiles"]

        await self.until(all_is_acknowledged)
        self.assertEqual((await self.progress(self.desk, id))["status"], "running", "completed before it was saved")
        self.proxy.cut()
        await self.parted(self.laptop, self.desk)
        go_on.set()
        await self.reaches(self.desk, id, "completed")
        return id

    async def test_it_is_too_late_to_cancel_what_may_have_completed(self):
        id = await self.finished_there_unheard()
        self.assertFalse((await self.laptop.cancel(id))["cancelled"])
        await self.agree(id, "completed")

    async def test_a_sender_that_crashed_and_cancelled_learns_that_it_completed(self):
        id = await self.finished_there_unheard()
        state = self.laptop.home.transfers / f"{id}.json"
        before_the_crash = state.read_bytes()
        self.proxy.accepting = False
        await self.laptop.stop()
        state.write_bytes(before_the_crash)
        await self.laptop.start()
        self.assertTrue((await self.laptop.cancel(id))["cancelled"])
        self.proxy.accepting = True
        await self.agree(id, "completed")
        self.assertIn("completed", (await self.laptop.bodies())[-1])

    async def test_a_cancel_while_the_sources_are_being_listed_still_brings_its_notice(self):
        write, listed, go_on = manifests.write, threading.Event(), threading.Event()
        self.addCleanup(go_on.set)
        self.patch(manifests, "write", lambda *given: listed.set() or (go_on.wait() and write(*given)))
        id = await self.send()
        await self.until(listed.is_set)
        cancelling = later(self.laptop.cancel(id))
        go_on.set()
        await cancelling
        self.assertIn("cancelled", (await self.laptop.bodies())[0])

    async def test_a_cancel_and_a_failure_that_cross_end_as_the_failure(self):
        gate = Gate(self)
        id = await self.send()
        await self.halfway(id)
        self.proxy.stall()
        await self.desk.cancel(id)
        (self.source / "app/big.bin").unlink()
        gate.open()
        await self.fails(id, "big.bin")
        self.proxy.resume()
        await self.agree(id, "failed")

    async def test_completed_waits_for_a_disk_that_cannot_record_it(self):
        write, broken = StateFiles.write, [True]

        def flawed(files, transfer):
            if broken and (transfer.direction, transfer.status) == ("receive", "completed"):
                raise OSError(errno.ENOSPC, "No space left on device")
            write(files, transfer)

        self.patch(StateFiles, "write", flawed)
        id = await self.send()
        await self.reaches(self.laptop, id, "paused")
        there = await self.desk.transfer(id)
        self.assertEqual((there["status"], there["waitingFor"]), ("running", "the disk here to record it"))
        self.assertEqual(await self.desk.mail(), [])
        broken.clear()
        await self.agree(id, "completed")

    async def test_offers_that_always_cross_on_the_link_all_complete(self):
        write_tree(self.source, {"byte": b"x"})
        self.proxy.stall()
        ids = [await self.send("byte") for _ in range(12)]
        ids += [await self.send("byte", to="laptop/console", sender=self.desk) for _ in range(12)]
        for pc in self.desk, self.laptop:
            # An offer, a frame and a finish for each slot.
            await self.until(lambda pc=pc: pc.transfer_service.channel.open_requests == 3 * 4)
        self.proxy.resume()
        # Time stands still, so at least one offer each way was taken though all four slots were held.
        await self.until(self.laptop.bodies)
        for id in ids:
            await self.reaches(self.laptop, id, "completed", step=0.02)

    async def test_a_pc_that_never_answers_keeps_no_other_waiting(self):
        await Stranger(self, capabilities=[STREAM]).dial(self.laptop)
        stuck = [await self.send(to="node/codex-app") for _ in range(6)]
        await self.arrives(await self.send())
        await self.reaches(self.laptop, await self.send(to="laptop/console", sender=self.desk), "completed")
        await self.until(lambda: self.laptop.transfer_service.channel.open_requests == 4)
        self.assertEqual((await self.laptop.transfer(stuck[0]))["waitingFor"], "node to answer")
