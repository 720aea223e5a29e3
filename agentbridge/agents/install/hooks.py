"""The `hooks` section, which Claude Code and Codex lay out alike."""

from agentbridge.agents.install.plan import HOOK_MODULE, SERVER, Step
from agentbridge.agents.install.settings import Document, SettingsFile, prune

# One group of handlers for each event.
Groups = dict[str, Document]

_TIMEOUT_SECONDS = 5


def group(*handlers: Document, matcher: str | None = None) -> Document:
    timed = [{"timeout": _TIMEOUT_SECONDS, **handler} for handler in handlers]
    return {**({"matcher": matcher} if matcher else {}), "hooks": timed}


def identify(**facts: str) -> Document:
    """A handler that gives the running server fields of the event, which a tool call itself does not carry."""
    fields = {name: f"${{{field}}}" for name, field in facts.items()}
    return {"type": "mcp_tool", "server": SERVER, "tool": "identify", "input": fields}


def add_hooks(file: SettingsFile, wanted: Groups) -> list[Step]:
    def change(document: Document) -> None:
        _remove_ours(file, document)
        for event, ours in wanted.items():
            file.within(document, list, "hooks", event).append(ours)

    if _ours(file) == {event: ours["hooks"] for event, ours in wanted.items()}:
        return []
    return [Step(f"Add hooks for {', '.join(wanted)} to {file.path}", lambda: file.edit(change))]


def remove_hooks(file: SettingsFile) -> list[Step]:
    step = Step(f"Remove our hooks from {file.path}", lambda: file.edit(lambda document: _remove_ours(file, document)))
    return [step] if _ours(file) else []


def our_places(file: SettingsFile, document: Document) -> list[tuple[str, int, int]]:
    """The event, the group's index and the handler's index of each of our hooks."""
    places = []
    for event in file.within(dict(document), dict, "hooks"):
        for group_index, group in enumerate(file.within(document, list, "hooks", event)):
            handlers = group.get("hooks") if isinstance(group, dict) else None
            if isinstance(handlers, list):
                places += [(event, group_index, index) for index, each in enumerate(handlers) if _is_ours(each)]
    return places


def _is_ours(handler: object) -> bool:
    if not isinstance(handler, dict):
        return False
    return HOOK_MODULE in f"{handler.get('command')} {handler.get('args')}" or handler.get("server") == SERVER


def _ours(file: SettingsFile) -> dict[str, list[Document]]:
    document = file.read()
    found: dict[str, list[Document]] = {}
    for event, group, index in our_places(file, document):
        found.setdefault(event, []).append(document["hooks"][event][group]["hooks"][index])
    return found


def _remove_ours(file: SettingsFile, document: Document) -> None:
    for event, group, index in reversed(our_places(file, document)):
        groups = document["hooks"][event]
        del groups[group]["hooks"][index]
        if not groups[group]["hooks"]:
            del groups[group]
        prune(document, "hooks", event)
