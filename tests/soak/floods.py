"""Every flood at full size, each against a fresh broker under a cap on memory."""

import traceback

from tests.hardening import pests, strangers
from tests.hardening.siege import Siege
from tests.soak.scene import Scene, report
from tests.support.namespaces import Host

SCALE = 50


def run():
    failed = []
    for flood in [*strangers.FLOODS, strangers.datagrams, pests.echoes_never_read, *pests.FLOODS]:
        try:
            with Scene() as scene:
                siege = Siege(scene, Host(scene) if flood is strangers.datagrams else None)
                report(flood.__name__, siege.withstand(flood, SCALE))
        except Exception:
            traceback.print_exc()
            failed.append(flood.__name__)
    assert not failed, failed
