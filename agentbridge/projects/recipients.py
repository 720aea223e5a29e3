"""What the PC that a project goes to has of it already."""

from typing import TYPE_CHECKING, NamedTuple

from agentbridge.errors import NotFound
from agentbridge.projects.holdings import Held
from agentbridge.projects.packs import Need
from agentbridge.projects.store import Store
from agentbridge.projects.versions import Version, name_of

if TYPE_CHECKING:
    from agentbridge.client import Client

_RECENT_SENDS = 4


class Plan(NamedTuple):
    # The commits to pack.
    packed: list[str]
    needs: list[Need]
    # Commits of those needs, whose files the pack leaves out and makes deltas of.
    known: list[str]


class Recipient:
    """Its broker is asked while the snapshot is taken. One that is away is taken to have all that it has had."""

    # Empty for this PC.
    pc: str
    outdated: bool
    # The latest sends that came from it or reached it, newest first. One that was cancelled is not among them.
    had: list[Version]

    def __init__(self, client: Client, store: Store, to: str) -> None:
        self._client = client
        self._store = store
        self._sends = store.catalog["sends"]
        self._holds: set[str] = set()
        sent: dict[str, list[str]] = {}
        for held in self._sends.values():
            for pc, transfer in held["exchanged"].items():
                sent.setdefault(pc.lower(), []).extend(filter(None, [transfer]))
        transfers = sent.get(to.rpartition("/")[0].strip().lower()) or [id for ids in sent.values() for id in ids[-2:]]
        self._question = client.submit("held_sends", to=to, project=store.project, transfers=transfers[-_RECENT_SENDS:])

    def hear_answer(self) -> None:
        answer = self._question.result()
        self.pc, self._holds = answer["pc"], set(answer.get("held", ()))
        self.outdated = answer.get("outdated", False)
        exchanged = [name for name, held in reversed(self._sends.items()) if self.pc in held["exchanged"]]
        arrived = [name for name in exchanged[:_RECENT_SENDS] if name in self._holds or self._has_arrived(name)]
        self.had = [self._sends[name]["send"]["version"] for name in arrived]
        if "held" not in answer:
            self._holds = set(arrived)

    def lost(self) -> list[Version]:
        return [version for version in self.had if name_of(version) not in self._holds]

    def plan(self, commits: list[str]) -> Plan:
        """It builds on as few sends as it can, since each is one more that must not get lost."""
        store = self._store
        choices = [
            (name, held["exchanged"].get(self.pc), held["commits"], tips_of(store, held))
            for name, held in reversed(self._sends.items())
        ]
        # A third PC's send, of which only the files came here.
        for version in reversed(store.versions()):
            if name_of(version) not in self._sends:
                files = [store.wrapper(version["tree"])]
                choices.append((name_of(version), None, files, files))
        lacking, needs, known = set(commits), list[Need](), list[str]()
        for name, transfer, provided, tips in choices:
            if name in self._holds and (not needs or lacking.intersection(provided)):
                needs.append({"send": name, "transfer": transfer})
                known += tips
                lacking.difference_update(provided)
        return Plan([commit for commit in commits if commit in lacking], needs, known)

    def _has_arrived(self, name: str) -> bool:
        transfer = self._sends[name]["exchanged"][self.pc]
        try:
            return transfer is None or self._client.transfer(transfer)["status"] == "completed"
        except NotFound:
            return False


def tips_of(store: Store, held: Held) -> list[str]:
    """The commits of a send whose files the next one is likely to share."""
    send = held["send"]
    tips = (store.wrapper(send["files"]), send["details"], send["version"]["head"])
    return [commit for commit in tips if commit and commit in held["commits"]]
