"""The twistd plugin's options and service: the one place that picks the reactor, the home and the threads."""

import atexit
import contextlib
import gc
import os
import sys
from typing import Any, ClassVar

from filelock import FileLock, Timeout
from twisted.application.service import Service
from twisted.internet.defer import Deferred
from twisted.internet.error import ReactorNotRunning
from twisted.logger import Logger, globalLogPublisher
from twisted.python import usage
from twisted.python.threadpool import ThreadPool

from agentbridge.broker import Broker
from agentbridge.dashboard.server import Dashboard
from agentbridge.errors import BridgeError
from agentbridge.home import Home
from agentbridge.launch import why_unusable
from agentbridge.local.server import LocalServer
from agentbridge.logs import RotatedLog
from agentbridge.runtime import Runtime
from agentbridge.system import cwd
from agentbridge.system.files import make_private_folder

# Two for each active transfer and each bundle, and some to spare for saving keys and state.
_THREADS = 16
# macOS allows 256 unless asked, which a full house of sessions, or idle strangers, would use up.
_DESCRIPTORS = 4096
_LAST_ANSWERS_SECONDS = 0.1

log = Logger()


class Options(usage.Options):
    optParameters: ClassVar[list[list[str | None]]] = [
        ["home", None, None, "The broker's folder. [default: $AGENT_BRIDGE_HOME, or ~/.agent-bridge]"]
    ]


def makeService(options: Options) -> BrokerService:
    try:
        home = Home(options["home"])
    except FileNotFoundError:
        raise SystemExit(cwd.ADVICE) from None
    # Tried here, where a person still sees the message, and taken for good after twistd has forked.
    _lock(home).release()
    return BrokerService(home)


class BrokerService(Service):
    def __init__(self, home: Home) -> None:
        self._home = home

    def startService(self) -> None:
        from twisted.internet import reactor

        self._lock = _lock(self._home)
        _allow_descriptors()
        Service.startService(self)
        self._reactor: Any = reactor
        self._log = RotatedLog(self._home.log)
        globalLogPublisher.addObserver(self._log)
        self._threads = ThreadPool(0, _THREADS, "agentbridge")
        self._threads.start()
        runtime = Runtime.real(self._reactor, self._threads)
        self._broker = Broker(self._home, runtime, on_stop=self._exit)
        self._dashboard = Dashboard(self._broker)
        self._local = LocalServer(self._broker)
        self._started = Deferred.fromCoroutine(self._start())

    def stopService(self) -> Deferred[None] | None:
        if not self.running:
            return None
        Service.stopService(self)
        return Deferred.fromCoroutine(self._stop())

    async def _start(self) -> None:
        try:
            self._home.stopped.unlink(missing_ok=True)
            await self._broker.start()
            try:
                self._broker.dashboard_url = self._dashboard.start()
            except BridgeError as error:
                self._broker.dashboard_problem = str(error)
                log.error("{problem}", problem=str(error))
            # Last, so that a broker which answers has quite started.
            await self._local.start()
            # What start-up has loaded stays for good, and searching it for garbage would pause the reactor.
            gc.freeze()
            log.info("Ready in {home}", home=str(self._home.path))
        except Exception as error:
            if not isinstance(error, BridgeError):
                log.failure("The broker could not start")
            print(f"The broker could not start. {error}", file=sys.__stderr__, flush=True)
            # twistd lets no service choose its exit status, and a supervisor restarts only what has failed.
            atexit.register(os._exit, 1)
            self._reactor.callWhenRunning(self._exit)

    def _exit(self) -> None:
        if self._broker.home_is_lost:
            # An orderly stop would remove the socket and save state, in what may be another broker's home by now.
            self._reactor.callLater(_LAST_ANSWERS_SECONDS, os._exit, 1)
            return
        # Several clients, and a signal, may all ask at once.
        with contextlib.suppress(ReactorNotRunning):
            self._reactor.stop()

    async def _stop(self) -> None:
        try:
            await self._started
            await self._local.stop()
            await self._dashboard.stop()
            await self._broker.close()
            log.info("Stopped")
        finally:
            self._threads.stop()
            globalLogPublisher.removeObserver(self._log)
            self._lock.release()


def _lock(home: Home) -> FileLock:
    try:
        make_private_folder(home.path)
        lock = FileLock(home.lock, mode=0o600)
        # A client that looks whether a broker runs holds the lock for an instant.
        lock.acquire(timeout=0.5)
    except Timeout:
        raise SystemExit(f"A broker is already running for {home.path}. Stop it with `agent-bridge stop`.") from None
    except OSError as error:
        raise SystemExit(why_unusable(home.path, error)) from None
    return lock


def _allow_descriptors() -> None:
    if sys.platform != "win32":
        import resource

        allowed, ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _DESCRIPTORS if ceiling == resource.RLIM_INFINITY else min(_DESCRIPTORS, ceiling)
        if allowed != resource.RLIM_INFINITY and allowed < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, ceiling))
