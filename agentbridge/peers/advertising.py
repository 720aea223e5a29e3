"""What each paired PC is told about who is online here.

A PC only takes a request from a sender in the latest snapshot that it has. So while a request is open, its sender
is pinned in that link's snapshot: as itself if it is still online, and otherwise as a stand-in marked unavailable.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterator

from agentbridge import limits
from agentbridge.errors import Refusal
from agentbridge.network.link import Link
from agentbridge.network.switchboard import Switchboard
from agentbridge.peers.sessions import Presence, Session
from agentbridge.wire import refusals
from agentbridge.wire.records import HOLD, Peer, Sender
from agentbridge.wire.schema import Document


class Roster:
    def __init__(self, presence: Presence, switchboard: Switchboard) -> None:
        self._presence = presence
        self._switchboard = switchboard
        self._entries = {session.sender: session.advertise() for session in presence.sessions.values()}
        self._pins: dict[Link, dict[Sender, int]] = defaultdict(dict)
        presence.on_change.append(self._refresh)
        switchboard.snapshot = lambda: list(self._entries.values())
        switchboard.on_up.append(self._publish)

    def pin(self, link: Link, sender: Sender) -> bool:
        """False while another sender of the same name is pinned, since a snapshot lists each name once."""
        pins = self._pins[link]
        count = pins.get(sender, 0)
        if not count and any(other.name == sender.name for other in pins):
            return False
        pins[sender] = count + 1
        if not count and sender not in self._entries:
            self._publish(link)
        return True

    def unpin(self, link: Link, sender: Sender) -> None:
        pins = self._pins[link]
        pins[sender] = count = pins[sender] - 1
        if count:
            return
        del pins[sender]
        if not pins:
            del self._pins[link]
        if sender not in self._entries:
            self._publish(link)

    @contextlib.contextmanager
    def pinned(self, link: Link, sender: Sender) -> Iterator[None]:
        if not self.pin(link, sender):
            raise Refusal(refusals.UNKNOWN_SENDER)
        try:
            yield
        finally:
            self.unpin(link, sender)

    def _refresh(self, session: Session) -> None:
        if self._presence.sessions.get(session.name) is session and not self._presence.is_private(session.cwd):
            self._entries[session.sender] = session.advertise()
        else:
            self._entries.pop(session.sender, None)
        for link in list(self._switchboard.links.values()):
            self._publish(link)

    def _publish(self, link: Link) -> None:
        pins = self._pins.get(link, ())
        stand_ins = {sender.name: _stand_in(sender) for sender in pins if sender not in self._entries}
        online = [sender for sender in self._entries if sender.name not in stand_ins]
        room = limits.SNAPSHOT_PEERS - len(stand_ins)
        if len(online) > room:
            online = sorted(online, key=lambda sender: sender not in pins)[:room]
        link.advertise([*(self._entry(link, sender) for sender in online), *stand_ins.values()])

    def _entry(self, link: Link, sender: Sender) -> Document:
        session = self._presence.sessions.get(sender.name)
        tells = session and session.awaits_approval and link.speaks(HOLD)
        return self._entries[sender] | {"awaitsApproval": True} if tells else self._entries[sender]


def is_stand_in(peer: Peer) -> bool:
    """A Node broker's `unavailable` peer is a real process, which only takes no new jobs."""
    return bool(peer.unavailable) and not (peer.pid or peer.started_at)


def _stand_in(sender: Sender) -> Document:
    return {**Session(sender.id, sender.name, sender.agent, "", 0, 0).advertise(), "unavailable": True}
