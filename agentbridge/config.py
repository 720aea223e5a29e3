"""config.json: reading it strictly, and changing it without losing what we do not understand."""

import ipaddress
import itertools
import json
import os
import re
import socket
from pathlib import Path
from typing import Annotated, Any

import attrs

from agentbridge import limits
from agentbridge.errors import BridgeError, InvalidInput
from agentbridge.system.files import make_private_folder, replace_file
from agentbridge.wire.names import name_from
from agentbridge.wire.schema import NAME, Document, Items, Rule, Text, Whole, structure, unstructure

DEFAULT_DASHBOARD_PORT = 4777
FORMAT = 1

_MEND = "Correct the file, then run `agent-bridge configure` to load it."
_SYNTAX = "JSON takes no comments and no comma after a last item, and needs double quotes and doubled backslashes."


class _Name(Rule):
    def apply(self, value: Any) -> str:
        return NAME.apply(Text().apply(value).strip())


class _Address(Rule):
    def apply(self, value: Any) -> str:
        text = Text().apply(value).strip().strip("[]")
        try:
            return "127.0.0.1" if text.lower() == "localhost" else str(ipaddress.ip_address(text))
        except ValueError:
            raise ValueError("must be an IP address, such as 127.0.0.1, or 0.0.0.0 for every interface") from None


class _Folder(Rule):
    def apply(self, value: Any) -> str:
        path = os.path.expanduser(Text(1, limits.PATH_UNITS).apply(value).strip())
        if not os.path.isabs(path) or "\0" in path:
            raise ValueError("must hold absolute paths")
        return os.path.normpath(path)


_Port = Annotated[int, Whole(0, 65535)]


def default_name() -> str:
    return name_from(socket.gethostname()) or "pc"


@attrs.frozen
class NetworkSettings:
    enabled: bool = False
    name: Annotated[str, _Name()] = attrs.Factory(default_name)
    bind: Annotated[str, _Address()] = "127.0.0.1"
    port: _Port = limits.DEFAULT_PORT
    discovery: bool = False
    follow_moves: bool = False
    max_transfer_bytes: Annotated[int, Whole(1)] = limits.TRANSFER_BYTES
    fetch_roots: Annotated[list[Annotated[str, _Folder()]], Items(0, 128)] = attrs.Factory(list)
    private_folders: Annotated[list[Annotated[str, _Folder()]], Items(0, 128)] = attrs.Factory(list)
    outbox_seconds: int = 7 * 24 * 3600
    bulk: bool = True


@attrs.frozen
class WakeSettings:
    enabled: bool = True
    per_hour: int = 20


@attrs.frozen
class Config:
    network: NetworkSettings = attrs.Factory(NetworkSettings)
    wake: WakeSettings = WakeSettings()
    dashboard_port: _Port = DEFAULT_DASHBOARD_PORT
    agentbridge_format: int = FORMAT


def load(path: Path) -> Config:
    return _check(path, _read(path))


def preview(path: Path, changes: Document, *, keep_name: bool) -> Config:
    """What `save_network` would give, or its refusal."""
    return _revise(path, changes, None, keep_name)[0]


def save_network(path: Path, changes: Document, *, keep_name: bool, wake: bool | None = None) -> Config:
    """Merge `changes` into the network section. With `keep_name`, which pairings call for, a rename is refused."""
    config, document = _revise(path, changes, wake, keep_name)
    if document != _read(path):
        try:
            make_private_folder(path.parent)
            # People keep config.json in a dotfiles folder and link to it.
            replace_file(path.resolve(), (json.dumps(document, indent=2) + "\n").encode(), even_if_held=True)
        except OSError as error:
            raise BridgeError(f"Cannot save {path}: {error.strerror}.") from None
    return config


def _revise(path: Path, changes: Document, wake: bool | None, keep_name: bool) -> tuple[Config, Document]:
    changes = _tidy(changes)
    document = _read(path)
    section = document.get("network", {})
    if isinstance(section, dict):
        saved_name = section.get("name", default_name())
        for key in changes.keys() & {"fetchRoots", "privateFolders"}:
            changes[key] = _with_real_paths(changes[key], section.get(key))
        if changes:
            document["network"] = section = section | changes
    if wake is not None and isinstance(document.setdefault("wake", {}), dict):
        document["wake"]["enabled"] = wake
    config = _check(path, document)
    if keep_name and config.network.name != str(saved_name).strip():
        raise BridgeError(f"Paired PCs know this one as {saved_name}. Unlink them before you rename it.")
    # Host names change and pairings pin the name, so it is written down as soon as it is used.
    if config.network.enabled:
        section["name"] = config.network.name
    return config, document


def _with_real_paths(folders: list[str], saved: object) -> list[str]:
    """A new folder is also saved as where its links lead today, so that turning a link later shares nothing more."""
    known = saved if isinstance(saved, list) else []
    spellings = ([folder] if folder in known else [os.path.realpath(folder), folder] for folder in folders)
    return list(dict.fromkeys(itertools.chain.from_iterable(spellings)))


def _tidy(changes: Document) -> Document:
    """The network settings among `changes`, checked and in their usual spelling."""
    try:
        settings = unstructure(structure(changes, NetworkSettings))
        _refuse_near_misses(changes, settings)
    except InvalidInput as error:
        raise InvalidInput(f"Nothing was saved: {error}.") from None
    return {key: settings[key] for key in changes if key in settings}


def _read(path: Path) -> Document:
    try:
        content = path.read_bytes()
        document = json.loads(content, object_pairs_hook=_without_repeats) if content.strip() else {}
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise BridgeError(f"Cannot read {path}: {error.strerror}.") from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise BridgeError(f"{path} is not valid JSON at {place}: {error.msg}. {_SYNTAX} {_MEND}") from None
    except InvalidInput as error:
        raise BridgeError(f"In {path}, {error}. {_MEND}") from None
    except ValueError, RecursionError:
        raise BridgeError(f"{path} is not JSON saved as UTF-8. {_MEND}") from None
    if not isinstance(document, dict):
        raise BridgeError(f"{path} must hold one JSON object. {_MEND}")
    return document


def _check(path: Path, document: Document) -> Config:
    version = document.get("agentbridgeFormat")
    if isinstance(version, int) and version > FORMAT:
        raise BridgeError(f"{path} was written by a newer agent-bridge. Upgrade this one.")
    try:
        config = structure(document, Config)
        _refuse_near_misses(document, unstructure(config))
        _refuse_misplaced(document)
    except InvalidInput as error:
        raise BridgeError(f"In {path}, {error}. {_MEND}") from None
    return config


def _without_repeats(pairs: list[tuple[str, Any]]) -> Document:
    """Saving would lose all but the last of a repeated key, as when a second network section is pasted in."""
    document: Document = {}
    for key, value in pairs:
        if key in document:
            raise InvalidInput(f"{json.dumps(key)} appears twice")
        document[key] = value
    return document


def _refuse_misplaced(document: Document) -> None:
    """Only for keys that could not be another program's, as a `name` or a `port` at the top could."""
    network = document.get("network", {})
    for key in (
        "bind",
        "discovery",
        "followMoves",
        "fetchRoots",
        "maxTransferBytes",
        "outboxSeconds",
        "privateFolders",
    ):
        if key in document and key not in network:
            raise InvalidInput(f'"{key}" belongs inside "network"')
    for key in ("dashboardPort", "wake"):
        if key in network and key not in document:
            raise InvalidInput(f'"{key}" belongs outside "network"')


def _refuse_near_misses(given: Document, known: Document) -> None:
    """Unknown keys may be another program's, but one that is nearly ours is a setting that would silently not apply."""
    spellings = {key.lower(): key for key in known}
    if "enabled" in known:
        spellings["enable"] = "enabled"
    for key, value in given.items():
        meant = spellings.get(re.sub(r"[\s_-]", "", key).lower(), key)
        if meant != key:
            raise InvalidInput(f'{json.dumps(key)} must be spelled "{meant}"')
        if isinstance(known.get(key), dict):
            _refuse_near_misses(value, known[key])
