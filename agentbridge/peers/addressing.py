"""Who can be written to, here and on paired PCs, and what an address means."""

from typing import NamedTuple, get_args

from agentbridge.errors import InvalidInput, NotFound
from agentbridge.network.keyfile import Pairing
from agentbridge.network.link import Link
from agentbridge.network.service import NetworkService
from agentbridge.peers.sessions import CONSOLE, NOTIFIER, Presence
from agentbridge.wire.names import find_named
from agentbridge.wire.records import Agent, Peer
from agentbridge.wire.schema import NAME, Document

_LISTED = 20


class Target(NamedTuple):
    # None for this PC.
    pc: Pairing | None
    name: str

    def __str__(self) -> str:
        return f"{self.pc.name}/{self.name}" if self.pc else self.name


class Directory:
    def __init__(self, presence: Presence, network: NetworkService) -> None:
        self._presence = presence
        self._network = network

    def peers(self) -> list[Document]:
        remote = [peer for link in self._network.switchboard.links.values() for peer in self.peers_on(link)]
        return [*(session.describe() for session in self._presence.sessions.values()), *remote]

    def peers_on(self, link: Link) -> list[Document]:
        return [_describe(link, peer) for peer in _available(link)]

    def is_online(self, pc: str, name: str) -> bool:
        """`pc` is an instance id, or empty for this PC."""
        if not pc:
            return name in self._presence.sessions
        link = self._network.switchboard.links.get(pc)
        peer = link.peers.get(name) if link else None
        return peer is not None and not peer.unavailable

    def who_is_online(self, pc: Pairing | None) -> str:
        """A sentence for someone who wrote to a name that is not."""
        names = [peer["name"] for peer in self.peers() if pc is None or peer.get("host") == pc.name]
        more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
        return f"Online now: {', '.join(names[:_LISTED]) or 'nobody there'}{more}."

    def resolve(self, address: str) -> Target:
        """The one peer that `address` names, whether or not it is online."""
        pc, slash, name = (part.strip() for part in address.partition("/"))
        if slash and not self._is_own(pc):
            pairing = self._network.pairing(pc)
            peer = self._find_remote(pairing, name)
            return Target(pairing, peer.name if peer else self._valid(name, pairing))
        name = name if slash else pc
        if session := self._presence.find(name):
            return Target(None, session.name)
        if not slash and (meant := find_named(name, self._network.keyring.pairings, lambda pairing: [pairing.name])):
            raise InvalidInput(f"{meant.name} is a PC. Name a peer there, such as {meant.name}/console.")
        if name.lower() == NOTIFIER.name:
            raise InvalidInput(f"Notices from {NOTIFIER.name} take no reply. {self.who_is_online(None)}")
        return Target(None, self._valid(name, None))

    def resolve_all(self, address: str, sender_name: str) -> list[Target]:
        """Like `resolve`, but `*` and an agent kind stand for the other sessions on this PC."""
        group = address.strip().lower()
        if group not in ("*", *get_args(Agent)) or self._presence.find(group):
            return [self.resolve(address)]
        members = [
            Target(None, session.name)
            for session in self._presence.sessions.values()
            if session is not self._presence.console and session.name != sender_name and not session.job_of
            if group in ("*", session.agent)
        ]
        if not members:
            kind = "" if group == "*" else f" of the kind {group}"
            raise NotFound(f"No other session{kind} is online on this PC. {self.who_is_online(None)}")
        return members

    def _is_own(self, pc: str) -> bool:
        paired = any(pc == pairing.name for pairing in self._network.keyring.pairings)
        return not paired and pc.lower() == self._network.settings.name.lower()

    def _find_remote(self, pairing: Pairing, name: str) -> Peer | None:
        link = self._network.switchboard.links.get(pairing.id)
        peers = _available(link) if link else []
        if name.startswith("project:"):
            members = [peer for peer in peers if peer.project_address == name and not peer.job_agent]
            return min(members, key=lambda peer: (not peer.project_main, peer.started_at), default=None)
        return find_named(name, peers, lambda peer: (peer.name, peer.id))

    def _valid(self, name: str, pc: Pairing | None) -> str:
        if not NAME.pattern.fullmatch(name):
            raise InvalidInput(f"{name[:64]!r} is not a peer's name. Write NAME or PC/NAME. {self.who_is_online(pc)}")
        # No session may take another spelling of it, so mail for one would wait for ever.
        return CONSOLE if name.lower() == CONSOLE else name


def _available(link: Link) -> list[Peer]:
    return [peer for peer in link.peers.values() if not peer.unavailable]


def _describe(link: Link, peer: Peer) -> Document:
    host = link.pc.name
    parent = peer.job_parent and (peer.job_parent if "/" in peer.job_parent else f"{host}/{peer.job_parent}")
    optional = {"activity": peer.activity, "jobParent": parent}
    return {
        "name": f"{host}/{peer.name}",
        "id": f"{link.pc.id}/{peer.id}",
        "agent": peer.sender.agent,
        "cwd": peer.cwd,
        "host": host,
        "wakeAvailable": peer.auto_wake if peer.wake_available is None else peer.wake_available,
        **{key: value for key, value in optional.items() if value},
    }
