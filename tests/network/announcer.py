"""A process that runs `Discovery` on a clock that its parent moves.

Each line of stdin is a number of seconds. Once they have passed and any round has ended, it prints what it knows.
"""

import json
import sys
import uuid

from twisted.internet.task import Clock, react

from agentbridge.network.discovery import Discovery
from agentbridge.runtime import Runtime
from agentbridge.wire.addresses import Address
from agentbridge.wire.records import Identity


async def main(reactor, name, bind):
    runtime = Runtime(reactor, Clock(), reactor.getThreadPool())
    discovery = Discovery(runtime, Identity(str(uuid.uuid4()), name, "ab" * 32), lambda: Address(bind, 48148))
    discovery.start()
    while line := await runtime.in_thread(sys.stdin.readline):
        runtime.clock.advance(float(line))
        await discovery._round
        print(json.dumps({"discovered": discovery.discovered(), **discovery.diagnostics()}), flush=True)
    await discovery.stop()


if __name__ == "__main__":
    react(main, sys.argv[1:])
