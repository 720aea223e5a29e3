"""The one client of the local socket, for the CLI, the hooks, the MCP server and your own scripts.

    with Client() as bridge:
        bridge.join("build-bot")
        bridge.send("laptop/claude-app", "The build is green.")

Results are plain dicts and lists, whose keys `agentbridge.results` gives. A refusal raises `BridgeError`.
"""

__lazy_modules__ = ["agentbridge.results"]

import contextlib
import itertools
import json
import os
import socket
import threading
from collections.abc import Iterable, Iterator
from typing import Any, Self, cast

import agentbridge.results as results
from agentbridge import errors, handshake, limits
from agentbridge.errors import BridgeError, NotRunning
from agentbridge.home import Home
from agentbridge.system.cwd import real_folder

Document = dict[str, Any]
StrPath = str | os.PathLike[str]

FINAL_STATUSES = ("completed", "cancelled", "failed")

_ERRORS = {kind.__name__: kind for kind in (errors.InvalidInput, errors.NotFound, errors.NotConnected)}
_GREETING_SECONDS = 10
_GREETING_BYTES = 4096
_GONE = "The broker stopped before it answered. Run `agent-bridge start` and try again."


class _WrongToken(ConnectionError):
    """What answers at the broker's address is not the broker that wrote the endpoint file."""


class Pending:
    """A request that the broker has yet to answer."""

    def __init__(self, client: Client, number: int) -> None:
        self._client = client
        self._number = number

    def result(self) -> Document:
        """Block until the answer comes. Call this once."""
        answer = self._client._await_answer(self._number)
        if "error" in answer:
            raise _ERRORS.get(answer["kind"], BridgeError)(answer["error"])
        result: Document = answer["result"]
        return result

    def abandon(self) -> None:
        """End a wait early, from any thread: `result` then returns as if its time had run out."""
        self._client._write({"abandon": self._number})


class Client:
    """A connection to the broker, which threads may share. It acts as `console` until it joins."""

    def __init__(self, home: Home | StrPath | None = None, *, timeout: float | None = None) -> None:
        """Connect, or raise `NotRunning`. A broker that is silent for `timeout` seconds counts as gone."""
        self.home = home if isinstance(home, Home) else Home(home)
        self._folder = "."
        self._numbers = itertools.count(1)
        self._answers: dict[int, Document] = {}
        self._arrival = threading.Condition()
        self._reading = False
        self._writing = threading.Lock()
        try:
            self._connect(timeout)
        except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
            kind = errors.ShutOut if isinstance(error, PermissionError) else NotRunning
            raise kind(_why_unreachable(self.home, error)) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Go offline. Calls that other threads are blocked in raise `NotRunning`."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._lines.close()
        self._socket.close()

    def call(self, operation: str, /, **arguments: object) -> Document:
        """Run one of the broker's operations, which are in `agentbridge.operations`."""
        return self.submit(operation, **arguments).result()

    def submit(self, operation: str, /, **arguments: object) -> Pending:
        """Like `call`, without waiting. Messages submitted on one connection keep their order."""
        number = next(self._numbers)
        given = {name: value for name, value in arguments.items() if value is not None}
        self._write({"id": number, "op": operation, "args": given})
        return Pending(self, number)

    def join(
        self, name: str | None = None, *, agent: str = "other", cwd: StrPath = ".", **details: object
    ) -> results.Peer:
        """Be online as a peer until `close`, and return that peer. The default name comes from `agent` and `cwd`."""
        self._folder = real_folder(cwd)
        peer = self.call("join", name=name, agent=agent, cwd=self._folder, pid=os.getpid(), **details)
        return cast("results.Peer", peer)

    def peers(self) -> list[results.Peer]:
        return list(self.call("peers")["peers"])

    def send(
        self, to: str, body: str, *, reply_to: str | None = None, conversation: str | None = None, wake: bool = True
    ) -> results.Receipt:
        """Return once the message is on disk."""
        receipt = self.call("send", to=to, body=body, reply_to=reply_to, conversation=conversation, wake=wake)
        return cast("results.Receipt", receipt)

    def sent(self, id: str | None = None) -> list[results.SentMessage]:
        return list(self.call("sent", id=id)["messages"])

    def inbox(self, *, wait: float = 0, limit: int | None = None, **filters: object) -> list[results.Message]:
        """One page of unread mail, oldest first, waiting up to `wait` seconds for some. Nothing is marked read.

        The filters are `sender` (a name or an agent kind), `reply_to`, `conversation`, and `after` (a `seq`).
        """
        return list(self.call("inbox", wait=wait, limit=limit, **filters)["messages"])

    def history(
        self,
        *,
        conversation: str | None = None,
        peer: str | None = None,
        search: str | None = None,
        limit: int | None = None,
        before: int | None = None,
    ) -> list[results.PastMessage]:
        """One page of this folder's mail, read or not, oldest first. For the page before, give its first `seq`."""
        page = self.call("history", conversation=conversation, peer=peer, search=search, limit=limit, before=before)
        return list(page["messages"])

    def mark_read(self, messages: Iterable[results.Message]) -> None:
        self.call("mark_read", ids=[message["id"] for message in messages])

    def messages(self) -> Iterator[results.Message]:
        """Yield mail for ever. A message is marked read when you come back for the next, so a crash loses none."""
        while True:
            for message in self.inbox(wait=3600):
                yield message
                self.mark_read([message])

    def send_files(
        self,
        to: str,
        paths: StrPath | Iterable[StrPath],
        *,
        exclude: str | Iterable[str] = (),
        gitignore: bool = False,
        skip_unsafe: bool = False,
        cwd: StrPath | None = None,
        message: str | None = None,
        project: results.Project | None = None,
        queue: bool = True,
    ) -> results.Started | results.Copied:
        """Return at once for another PC, or once a peer on this one has them.

        Relative paths start at `cwd`: by default the joined peer's folder, or this process's. `message` comes with the
        files. They wait for a PC that is away, or without `queue` raise `NotConnected`.
        """
        git_settings = None
        if gitignore:
            from agentbridge.system import git

            git_settings = git.settings()
        started = self.call(
            "send_files",
            to=to,
            paths=[os.path.expanduser(path) for path in _listed(paths)],
            cwd=real_folder(cwd or self._folder),
            exclude=_listed(exclude),
            gitignore=gitignore,
            git_settings=git_settings,
            skip_unsafe=skip_unsafe,
            message=message,
            project=project,
            queue=queue,
        )
        return cast("results.Started | results.Copied", started)

    def fetch_files(
        self,
        source: str,
        paths: str | Iterable[str],
        *,
        exclude: str | Iterable[str] = (),
        skip_unsafe: bool = False,
        queue: bool = True,
    ) -> results.Started:
        options = {"exclude": _listed(exclude), "skip_unsafe": skip_unsafe, "queue": queue}
        return cast("results.Started", self.call("fetch_files", source=source, paths=_listed(paths), **options))

    def send_project(
        self,
        to: str,
        path: StrPath = ".",
        *,
        message: str | None = None,
        include: str | Iterable[str] = (),
        queue: bool = True,
    ) -> results.StartedProject | results.CopiedProject:
        """Send the working tree at `path`."""
        from agentbridge.projects.sending import send_project

        folder = os.path.join(self._folder, os.path.expanduser(path))
        return send_project(self, to, folder, message=message, include=_listed(include), queue=queue)

    def apply_project(
        self, id: str, into: StrPath | None = None, *, dry_run: bool = False, merge: bool = False, undo: bool = False
    ) -> results.Applied:
        """Merge the project that came in the transfer `id` into a folder, or with `undo` take that back."""
        from agentbridge.projects.applying import apply_project

        return apply_project(self, id, into, cwd=self._folder, dry_run=dry_run, merge=merge, undo=undo)

    def list_files(
        self, source: str, path: str | None = None, *, after: str | None = None, limit: int | None = None
    ) -> results.Page:
        """One page of what a paired PC lets you fetch."""
        return cast("results.Page", self.call("list_files", source=source, path=path, after=after, limit=limit))

    def transfer(self, id: str, *, wait: float = 0) -> results.Progress:
        """A transfer's progress, as soon as it has ended or `wait` seconds have passed."""
        return cast("results.Progress", self.call("transfer", id=id, wait=wait))

    def transfers(self) -> list[results.Progress]:
        return list(self.call("transfers")["transfers"])

    def cancel(self, id: str) -> bool:
        """Cancel a transfer or withdraw a queued message. False means that it is too late."""
        return bool(self.call("cancel", id=id)["cancelled"])

    def _connect(self, timeout: float | None) -> None:
        endpoint = json.loads(self.home.endpoint.read_bytes())
        address, token = endpoint["address"], endpoint["token"]
        with contextlib.ExitStack() as on_failure:
            self._socket = on_failure.enter_context(socket.socket(endpoint["family"]))
            self._lines = on_failure.enter_context(self._socket.makefile("rb"))
            self._socket.settimeout(timeout or _GREETING_SECONDS)
            if isinstance(address, str):
                self._socket.connect(address)
            else:
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._socket.connect(tuple(address))
            challenge = os.urandom(16).hex()
            self._socket.sendall(_encode({"challenge": challenge}))
            greeting = json.loads(self._lines.readline(_GREETING_BYTES))
            if not handshake.proves(greeting["proof"], token, "broker", challenge):
                raise _WrongToken
            self._socket.sendall(_encode({"proof": handshake.proof(token, "client", greeting["challenge"])}))
            self._socket.settimeout(timeout)
            self.broker_version: str = greeting["version"]
            on_failure.pop_all()

    def _write(self, request: Document) -> None:
        line = _encode(request)
        if len(line) > limits.LOCAL_LINE_BYTES:
            raise errors.InvalidInput("That is too much for one request. Send long text as a file.")
        try:
            with self._writing:
                self._socket.sendall(line)
        except OSError:
            raise NotRunning(_GONE) from None

    def _await_answer(self, number: int) -> Document:
        """Whichever waiting thread finds the socket free reads for all, so no background thread is needed."""
        with self._arrival:
            while number not in self._answers:
                if self._reading:
                    self._arrival.wait()
                    continue
                self._reading = True
                self._arrival.release()
                try:
                    answer = json.loads(self._lines.readline())
                except OSError, ValueError:
                    raise NotRunning(_GONE) from None
                finally:
                    self._arrival.acquire()
                    self._reading = False
                    self._arrival.notify_all()
                self._answers[answer["id"]] = answer
            return self._answers.pop(number)


def _listed(paths: StrPath | Iterable[StrPath]) -> list[str]:
    """A lone string is one path: taken letter by letter, it would include the root folder."""
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def _encode(request: Document) -> bytes:
    try:
        return json.dumps(request, allow_nan=False).encode() + b"\n"
    except ValueError:
        raise errors.InvalidInput("Infinity and NaN are not allowed. Give an ordinary number.") from None


def _why_unreachable(home: Home, error: Exception) -> str:
    if isinstance(error, PermissionError):
        return f"This process may not reach the broker for {home.path}. Run it as that folder's owner, in no sandbox."
    if isinstance(error, TimeoutError):
        return f"The broker for {home.path} does not answer. See {home.log}."
    if isinstance(error, _WrongToken):
        return f"What answers for {home.path} does not know its token. End any broker there; run `agent-bridge start`."
    return f"No broker is running for {home.path}. Run `agent-bridge start`."
