"""The name that a session goes by, which is also where its mail waits while it is away."""

import hashlib
import itertools
import os
import re
from collections.abc import Container, Iterator
from sqlite3 import Connection

from agentbridge.errors import InvalidInput
from agentbridge.mail.sql import names
from agentbridge.peers.sessions import CONSOLE, NOTIFIER
from agentbridge.wire.names import NAME_CHARACTERS, name_from
from agentbridge.wire.schema import Name, structure

# Leaves room for a folder's suffix and a number.
_STEM_CHARACTERS = 48


def chosen_name(name: str, online: Container[str]) -> str:
    name = structure(name.strip(), Name, "A peer's name")
    if name.lower() in (CONSOLE, NOTIFIER.name):
        raise InvalidInput(f"The name {name} is reserved. Choose another.")
    return next(each for each in _numbered(name) if each not in online)


def default_name(db: Connection, agent: str, folder: str, online: Container[str]) -> str:
    """A job for `Database.run`. A name, once given to a folder, is never given to another."""
    own = names.names_of(db, agent, folder)
    if free := next((name for name in own if name not in online), None):
        return free

    def unused(name: str) -> bool:
        return name not in online and names.folder_of(db, name) is None

    stem = _stem(agent, folder)
    if own:
        stem = own[0]
    elif stem == agent or names.folder_of(db, stem) is not None:
        stem += _suffix(folder)
    name = next(filter(unused, _numbered(stem)))
    names.record(db, name, agent, folder)
    return name


def unrecorded_name(agent: str, folder: str, online: Container[str]) -> str:
    """For when the database fails. The suffix keeps it clear of other folders' mail, should that come back."""
    return chosen_name(_stem(agent, folder) + _suffix(folder), online)


def _stem(agent: str, folder: str) -> str:
    words = re.sub("-+", "-", name_from(os.path.basename(folder)).lower())
    return f"{agent}-{words}"[:_STEM_CHARACTERS].rstrip("-")


def _suffix(folder: str) -> str:
    return "-" + hashlib.sha256(folder.encode()).hexdigest()[:4]


def _numbered(name: str) -> Iterator[str]:
    yield name
    for number in itertools.count(2):
        yield name[: NAME_CHARACTERS - len(f"-{number}")] + f"-{number}"
