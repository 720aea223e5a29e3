"""The broker words its errors and notices for the command line. This puts them in the terms of the tools."""

import json
import re

# Each command that has a tool: the tool, and its parameters for the command's arguments.
_TOOLS = {
    "peers": ["peers"],
    "send": ["send", "to"],
    "inbox": ["inbox"],
    "history": ["history"],
    "sent": ["history"],
    "network": ["network_status"],
    "send-files": ["send_files", "to"],
    "fetch-files": ["fetch_files", "from"],
    "list-files": ["list_files", "from", "path"],
    "send-project": ["send_project", "to", "path"],
    "apply": ["apply_project", "id", "into"],
    "cancel": ["cancel_transfer", "id"],
}
_SWITCHES = ("skip-unsafe", "gitignore", "merge", "undo", "dry-run")
_VALUED = {name: name.replace("-", "_") for name in ("exclude", "include", "message", "reply-to", "search", "peer")}
_PARAMETERS = {f"--{name}": f"{name.replace('-', '_')}=true" for name in _SWITCHES} | {
    **{f"--{flag}": parameter for flag, parameter in _VALUED.items()},
    "-m": "message",
    "--conversation": "conversation_id",
    "--no-wake": "wake=false",
}
_LISTING = "`agent-bridge transfers`"

_MENTION = re.compile(
    r"`agent-bridge (?P<command>[a-z-]+)(?P<arguments>[^`]*)`"
    r"|`(?P<quoted>--[a-z-]+|-m)(?P<value> [^`]*)?`"
    r"|(?<![^\s(])(?P<bare>--[a-z][a-z-]*)(?=[.,;:)]?(?:\s|$))"
)
_ARGUMENT = re.compile(r"\"([^\"]*)\"|'([^']*)'|(\S+)")
_SENTENCE_END = re.compile(r"(?<=[.!?]) ")


def for_tools(text: str) -> str:
    """Advice that no tool can follow is left out. The first sentence has the cause, so it always stays."""
    first, *others = _SENTENCE_END.split(text)
    kept = " ".join([first, *(sentence for sentence in others if not _is_only_for_commands(sentence))])
    return _MENTION.sub(_translate, kept)


def _is_only_for_commands(sentence: str) -> bool:
    flags = [mention["quoted"] or mention["bare"] for mention in _MENTION.finditer(sentence)]
    return _LISTING in sentence or any(flag and flag not in _PARAMETERS for flag in flags)


def _translate(mention: re.Match[str]) -> str:
    if mention["command"] in _TOOLS:
        return _call(mention["command"], mention["arguments"])
    if parameter := _PARAMETERS.get(mention["quoted"] or mention["bare"]):
        return f"`{' '.join(_settings([], mention[0].strip('`'))) or parameter}`"
    return f"{mention[0]} (the user's command)" if mention["command"] else mention[0]


def _call(command: str, arguments: str) -> str:
    tool, *positional = _TOOLS[command]
    settings = ", ".join(_settings(positional, arguments))
    return f"`{tool}({settings})`" if settings else f"`{tool}`"


def _settings(positional: list[str], arguments: str) -> list[str]:
    settings, expected = [], list(positional)
    for word in ("".join(spellings) for spellings in _ARGUMENT.findall(arguments)):
        if "=" in _PARAMETERS.get(word, ""):
            settings.append(_PARAMETERS[word])
        elif word in _PARAMETERS:
            expected.insert(0, _PARAMETERS[word])
        elif expected and not word.startswith("--"):
            parameter = expected.pop(0)
            # A word in capitals only holds a place.
            if not re.fullmatch(r"[A-Z]+\.*", word):
                settings.append(f"{parameter}={json.dumps(word, ensure_ascii=False)}")
    return settings
