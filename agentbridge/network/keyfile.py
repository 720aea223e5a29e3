"""keys.json: this PC's identity, its invitations and its pairings, in a form that a Node broker reads too."""

import hashlib
import json
import uuid
from typing import Annotated, Self

import attrs

from agentbridge import limits
from agentbridge.errors import BridgeError, InvalidInput
from agentbridge.home import Home
from agentbridge.system.files import make_private_folder, replace_file, require_private
from agentbridge.wire.addresses import Address
from agentbridge.wire.codes import new_key
from agentbridge.wire.records import Identity
from agentbridge.wire.schema import Document, Hex64, Items, Name, Port, Text, Token, Uuid, structure, unstructure

FORMAT = 1
MOST_SPENT = 64


@attrs.frozen
class Instance:
    id: Uuid
    key: Hex64 = attrs.field(repr=False)


@attrs.frozen
class Invitation:
    key: Hex64 = attrs.field(repr=False)
    expires_at: int
    short_key: Hex64 | None = attrs.field(default=None, repr=False)

    @property
    def id(self) -> str:
        """A name for it that may be shown."""
        return hashlib.sha256(f"invitation {self.key}".encode()).hexdigest()[:12]

    @property
    def secrets(self) -> list[str]:
        return [self.key, self.short_key] if self.short_key else [self.key]


@attrs.frozen
class Spent:
    """A key that has stopped working: expired, used, withdrawn, renamed or unlinked."""

    digest: Hex64
    cause: Token


@attrs.frozen
class Pairing(Identity):
    key: Hex64 = attrs.field(repr=False)
    # On the side that dials.
    host: Annotated[str, Text(1, 255)] | None = None
    port: Port | None = None
    # True once `key` is one that no code ever showed. False while we replace the key of a Node broker's pairing.
    rotated: bool | None = None
    # At the acceptor: the key that replaces `key` as soon as a handshake uses it.
    pending_key: Hex64 | None = attrs.field(default=None, repr=False)
    # At the initiator, until the new key has worked: which code it came from, so that the code can be retried.
    code_digest: Hex64 | None = None
    # At the acceptor: the id of the code that began it.
    invitation: Token | None = None

    @property
    def address(self) -> Address | None:
        return Address(self.host, self.port) if self.host and self.port else None

    @property
    def unfinished(self) -> bool:
        return bool(self.pending_key or self.code_digest)


@attrs.frozen
class Keys:
    identity: Instance
    invitations: Annotated[list[Invitation], Items(0, limits.PAIRINGS)] = attrs.Factory(list)
    pairs: Annotated[list[Pairing], Items(0, limits.PAIRINGS)] = attrs.Factory(list)
    # The name that the pairings know this PC by.
    pinned_name: Name | None = None
    spent: Annotated[list[Spent], Items(0, MOST_SPENT)] = attrs.Factory(list)
    # The PCs that have unlinked this one, until the person has done so too or paired them again.
    unlinked_by: Annotated[list[Identity], Items(0, limits.PAIRINGS)] = attrs.Factory(list)
    agentbridge_format: int = FORMAT


@attrs.frozen
class KeyStore:
    """The file as it was read. Its methods block."""

    home: Home
    keys: Keys
    content: bytes | None = attrs.field(repr=False)

    @classmethod
    def open(cls, home: Home) -> Self:
        """A home without keys gets a new identity, which is not written until `save`."""
        content = _read(home)
        if content is None:
            return cls(home, Keys(Instance(str(uuid.uuid4()), new_key())), None)
        try:
            document = structure(json.loads(content), Document)
            version = document.get("agentbridgeFormat")
            if isinstance(version, int) and version > FORMAT:
                raise BridgeError(f"{home.keys} was written by a newer agent-bridge. Upgrade this one.")
            return cls(home, structure(document, Keys), content)
        except (ValueError, RecursionError, InvalidInput) as error:
            fault = error if isinstance(error, InvalidInput) else "it is not valid JSON"
            raise BridgeError(
                f"{home.keys} is damaged: {fault}. Restore it from a backup, or move it away and pair again."
            ) from None

    @property
    def pairings(self) -> list[Pairing]:
        return self.keys.pairs

    def save(self, keys: Keys) -> KeyStore:
        path = self.home.keys
        if _read(self.home) != self.content:
            raise BridgeError(
                f"Another program has changed {path}. Stop any Node broker in this home, "
                "then run `agent-bridge configure` to load the file again."
            )
        content = json.dumps({**json.loads(self.content or "{}"), **unstructure(keys)}, indent=2).encode() + b"\n"
        try:
            make_private_folder(path.parent)
            replace_file(path, content)
        except OSError as error:
            raise BridgeError(f"Cannot save {path}: {error.strerror}.") from None
        return KeyStore(self.home, keys, content)


def _read(home: Home) -> bytes | None:
    try:
        require_private(home.network)
        require_private(home.keys)
        return home.keys.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise BridgeError(f"Cannot read {home.keys}: {error.strerror}.") from None
