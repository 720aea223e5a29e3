"""Where a broker keeps its files."""

import os
from pathlib import Path


class Home:
    """One broker's folder. Our own files are named `agentbridge.*`, since a Node broker may have lived here."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        """Use `path`, else `AGENT_BRIDGE_HOME`, else `~/.agent-bridge`."""
        chosen = path or os.environ.get("AGENT_BRIDGE_HOME") or "~/.agent-bridge"
        # Links are resolved here, once, so that everything below can refuse them.
        self.path = Path(os.path.realpath(os.path.expanduser(chosen)))
        self.config = self.path / "config.json"
        self.inbox = self.path / "inbox"
        # Each folder here is a project's pack, made for one transfer.
        self.outgoing_packs = self.path / "projects" / "outgoing"
        self.network = self.path / "network"
        self.keys = self.network / "keys.json"
        self.transfers = self.network / "transfers"
        self.database = self.path / "agentbridge.db"
        self.lock = self.path / "agentbridge.lock"
        self.log = self.path / "agentbridge.log"
        self.socket = self.path / "agentbridge.sock"
        # Holds the address and token of the running broker.
        self.endpoint = self.path / "agentbridge.endpoint"
        # Exists from `agent-bridge stop` until the next start, so that sessions do not restart the broker.
        self.stopped = self.path / "agentbridge.stopped"

    def __repr__(self) -> str:
        return f"Home({str(self.path)!r})"
