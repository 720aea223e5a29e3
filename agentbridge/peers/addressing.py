"""Who can be written to, here and on paired PCs, and what an address means."""

from typing import NamedTuple, get_args

from agentbridge.errors import BridgeError, InvalidInput, NotFound
from agentbridge.network.keyfile import Pairing
from agentbridge.network.link import Link
from agentbridge.network.service import NetworkService
from agentbridge.peers.advertising import is_stand_in
from agentbridge.peers.known import Holder, KnownNames
from agentbridge.peers.sessions import CONSOLE, NOTIFIER, Presence, Session
from agentbridge.wire.names import find_named
from agentbridge.wire.records import Agent, Peer
from agentbridge.wire.schema import NAME, Document

_LISTED = 20
_MOST_RECIPIENTS = 256
_GROUPS = ("*", *get_args(Agent))


class Target(NamedTuple):
    # None for this PC.
    pc: Pairing | None
    name: str

    def __str__(self) -> str:
        return f"{self.pc.name}/{self.name}" if self.pc else self.name

    @property
    def pc_id(self) -> str:
        return self.pc.id if self.pc else ""


class Directory:
    def __init__(self, presence: Presence, known: KnownNames, network: NetworkService) -> None:
        self._presence = presence
        self._known = known
        self._network = network
        self._note(presence.console)
        presence.on_change.append(self._note)
        network.switchboard.on_up.append(self.learn_from)
        network.switchboard.on_down.append(self.learn_from)

    def peers(self) -> list[Document]:
        remote = [peer for link in self._network.switchboard.links.values() for peer in self.peers_on(link)]
        return [*(session.describe() for session in self._presence.sessions.values()), *remote]

    def peers_on(self, link: Link) -> list[Document]:
        return [_describe(link, peer) for peer in _online(link)]

    def learn_from(self, link: Link) -> None:
        for peer in link.peers.values():
            self._known.note(link.pc.id, Holder(peer.name, peer.id, peer.sender.agent))

    def forget(self, pc: str, name: str) -> None:
        """For a name that its PC says it has never had, as it does once the folder is private or the home is new."""
        self._known.forget(pc, name)

    def is_online(self, pc: str, name: str) -> bool:
        """`pc` is an instance id, or empty for this PC."""
        if not pc:
            return name in self._presence.sessions
        link = self._network.switchboard.links.get(pc)
        peer = link.peers.get(name) if link else None
        return peer is not None and not is_stand_in(peer)

    def is_known(self, pc: str, name: str) -> bool:
        """Whether this PC has ever seen a session of that name there."""
        return self.is_online(pc, name) or self._known.find(pc, name) is not None

    def holder(self, name: str, *, from_afar: bool) -> Holder | None:
        """Whom `name` means on this PC, online or not. To another PC, a private session has never been."""
        session = self._presence.sessions.get(name)
        holder = session.holder if session else self._known.find("", name)
        return None if holder and from_afar and self.is_private(holder) else holder

    def is_private(self, holder: Holder) -> bool:
        return self._presence.is_private(holder.folder)

    def reachable(self, name: str) -> Session | None:
        """The session that another PC means by `name`, if it is online and may be reached."""
        holder = self.holder(name, from_afar=True)
        return self._presence.sessions.get(holder.name) if holder else None

    def require_public(self, caller: Session) -> None:
        """Before anything goes to another PC, which would have to be shown who sent it."""
        if self._presence.is_private(caller.cwd):
            raise BridgeError(
                f"{caller.name} is in a private folder (network.privateFolders), so it has no contact with other PCs."
            )

    def who_is_online(self, pc: Pairing | None) -> str:
        """A sentence for someone who wrote to a name that is not."""
        names = [peer["name"] for peer in self.peers() if pc is None or peer.get("host") == pc.name]
        more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
        return f"Online now: {', '.join(names[:_LISTED]) or 'nobody there'}{more}."

    def nearest(self, target: Target) -> str | None:
        """The address that was most likely meant by one that is not known."""
        for link in self._network.switchboard.links.values():
            self.learn_from(link)
        pcs = {"": None} | {pairing.id: pairing for pairing in self._network.keyring.pairings}
        found = self._known.nearest([target.pc_id, *pcs], target.name)
        meant = str(Target(pcs.get(found[0], target.pc), found[1])) if found else None
        return None if meant == str(target) else meant

    def never_seen(self, target: Target) -> str:
        """Sentences for someone who wrote to a name that is not known."""
        where = f"been seen on {target.pc.name}" if target.pc else "been on this PC"
        nearest = self.nearest(target)
        return f"Nobody called {target.name} has {where}." + (f" Did you mean {nearest}?" if nearest else "")

    def resolve(self, address: str) -> Target:
        """The one peer that `address` names, whether or not it is online."""
        pc, name = self._split(address)
        if pc:
            return Target(pc, self._find_remote(pc, name) or self._valid(name, pc))
        if holder := self.holder(name, from_afar=False):
            return Target(None, holder.name)
        if name.lower() == NOTIFIER.name:
            raise InvalidInput(f"Notices from {NOTIFIER.name} take no reply. {self.who_is_online(None)}")
        if "/" not in address:
            self._refuse_what_is_elsewhere(name)
        return Target(None, self._valid(name, None))

    def resolve_all(self, addresses: str, sender_name: str) -> list[Target]:
        """Addresses between commas. `*` and an agent kind, bare or after a PC, stand for those online there."""
        if "," not in addresses:
            return self._members(addresses.strip(), sender_name) or [self.resolve(addresses)]
        listed = [each for each in dict.fromkeys(map(str.strip, addresses.split(","))) if each] or [""]
        targets: dict[tuple[str, str], Target] = {}
        for address in listed[: _MOST_RECIPIENTS + 1]:
            for target in self._members(address, sender_name) or [self.resolve(address)]:
                spelling = target.name if self.is_known(target.pc_id, target.name) else target.name.lower()
                targets.setdefault((target.pc_id, spelling), target)
        if max(len(listed), len(targets)) > _MOST_RECIPIENTS:
            raise InvalidInput(f"A message has at most {_MOST_RECIPIENTS} recipients. Send it to some at a time.")
        return list(targets.values())

    def _members(self, address: str, sender_name: str) -> list[Target] | None:
        """None if `address` is not a group's. A session that is called after a kind comes before that kind."""
        if address.rpartition("/")[2].strip().lower() not in _GROUPS:
            return None
        pc, name = self._split(address)
        group = name.lower()
        if self._find_remote(pc, name) if pc else self._presence.find(name):
            return None
        if pc:
            peers = [peer for peer in _online(self._link_for(pc, address)) if not peer.job_agent]
            agents = {peer.name: peer.agent for peer in peers}
        else:
            sessions = [each for each in self._presence.sessions.values() if not each.job_of]
            agents = {each.name: each.agent for each in sessions if each.name != sender_name}
        members = [Target(pc, name) for name, agent in agents.items() if name != CONSOLE and group in ("*", agent)]
        if not members:
            kind = "" if group == "*" else f" of the kind {group}"
            where = f"session{kind} is online on {pc.name}" if pc else f"other session{kind} is online on this PC"
            raise NotFound(f"No {where}. {self.who_is_online(pc)}")
        return members

    def _split(self, address: str) -> tuple[Pairing | None, str]:
        pc, slash, name = (part.strip() for part in address.partition("/"))
        if not slash:
            return None, pc
        for pairing in self._network.keyring.pairings:
            if pairing.name == pc:
                return pairing, name
        return None if pc.lower() == self._network.settings.name.lower() else self._network.pairing(pc), name

    def _refuse_what_is_elsewhere(self, name: str) -> None:
        pairings = self._network.keyring.pairings
        if meant := find_named(name, pairings, lambda pairing: [pairing.name]):
            raise InvalidInput(f"{meant.name} is a PC. Name a peer there, such as {meant.name}/console.")
        if not NAME.pattern.fullmatch(name):
            return
        if there := [str(Target(pc, found)) for pc in pairings if (found := self._find_remote(pc, name))]:
            raise NotFound(f"Nobody called {name} has been on this PC. Write {' or '.join(there)}.")

    def _find_remote(self, pc: Pairing, name: str) -> str | None:
        if name.startswith("project:"):
            return self._find_project(pc, name)
        link = self._network.switchboard.links.get(pc.id)
        if link and name in link.peers:
            return name
        if link:
            self.learn_from(link)
        holder = self._known.find(pc.id, name)
        return holder.name if holder else None

    def _find_project(self, pc: Pairing, name: str) -> str:
        peers = [peer for peer in _online(self._link_for(pc, f"{pc.name}/{name}")) if peer.project_address == name]
        members = [peer for peer in peers if not (peer.job_agent or peer.subagent or peer.unavailable)]
        if not members:
            raise NotFound(f"No session of {name[:64]!r} is available on {pc.name}. {self.who_is_online(pc)}")
        if len({peer.project_group for peer in members}) > 1:
            choices = ", ".join(str(Target(pc, peer.name)) for peer in members[:_LISTED])
            raise InvalidInput(f"{name[:64]!r} is ambiguous: it fits several projects there. Write one of {choices}.")
        return min(members, key=lambda peer: (not peer.project_main, peer.started_at)).name

    def _link_for(self, pc: Pairing, address: str) -> Link:
        try:
            return self._network.link_to(pc)
        except BridgeError as error:
            why = f"{address[:128]} means those who are online there now. Only mail for a name can wait."
            raise type(error)(f"{error} {why}") from None

    def _valid(self, name: str, pc: Pairing | None) -> str:
        if not NAME.pattern.fullmatch(name):
            raise InvalidInput(f"{name[:64]!r} is not a peer's name. Write NAME or PC/NAME. {self.who_is_online(pc)}")
        # No session may take another spelling of it, so mail for one would wait for ever.
        return CONSOLE if name.lower() == CONSOLE else name

    def _note(self, session: Session) -> None:
        self._known.note("", session.holder)


def _online(link: Link) -> list[Peer]:
    return [peer for peer in link.peers.values() if not is_stand_in(peer)]


def _describe(link: Link, peer: Peer) -> Document:
    host = link.pc.name
    parent = peer.job_parent and (peer.job_parent if "/" in peer.job_parent else f"{host}/{peer.job_parent}")
    optional = {"activity": "approval" if peer.awaits_approval else peer.activity, "jobParent": parent}
    return {
        "name": f"{host}/{peer.name}",
        "id": f"{link.pc.id}/{peer.id}",
        "agent": peer.sender.agent,
        "cwd": peer.cwd,
        "host": host,
        "wakeAvailable": peer.can_be_woken,
        **{key: value for key, value in optional.items() if value},
    }
