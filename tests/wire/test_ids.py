import uuid

from twisted.trial.unittest import SynchronousTestCase

from agentbridge.wire.ids import new_id


class IdTests(SynchronousTestCase):
    def test_ids_are_distinct_version_4_uuids(self):
        ids = [new_id() for _ in range(1000)]
        self.assertEqual(len(set(ids)), 1000)
        self.assertEqual(ids, [str(uuid.UUID(id, version=4)) for id in ids])
