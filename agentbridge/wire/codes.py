"""Pairing codes: the long one that Node brokers know, and the short one that a person can type."""

import base64
import functools
import hashlib
import hmac
import re
import secrets
from typing import Literal

import attrs
import orjson

from agentbridge import limits
from agentbridge.errors import InvalidInput
from agentbridge.wire.records import Identity
from agentbridge.wire.schema import Hex64, structure, unstructure

_SYMBOLS = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
_LOOK_ALIKES = str.maketrans("OIL", "011")
_SHORT_LENGTH = 20
_SHORT_LABEL = b"agent-bridge short pairing code v1"
# What editors, chat programs and shells put in and around a pasted code.
_WRAPPING = re.compile(r"""[\s"'`<>\\\u00ad\u200b-\u200f\u2018-\u201f\u2060\ufeff]""")
_DASHES = re.compile(r"[-_.\u2010-\u2015\u2212]")
# Every long code is far longer than this.
_LONGEST_TYPED = 60


@attrs.frozen
class Code:
    key: str = attrs.field(repr=False)
    # A short code does not say whose it is.
    inviter: Identity | None = None


@attrs.frozen
class _LongCode(Identity):
    v: Literal[1]
    key: Hex64 = attrs.field(repr=False)


def new_key() -> str:
    return secrets.token_hex(32)


def digest_of(key: str) -> str:
    """The public name of a key: a PSK's identity, or an instance's fingerprint."""
    return hashlib.sha256(bytes.fromhex(key)).hexdigest()


def long_code(inviter: Identity, key: str) -> str:
    return base64.urlsafe_b64encode(orjson.dumps({"v": 1, **unstructure(inviter), "key": key})).decode().rstrip("=")


def new_short_code() -> str:
    values = [secrets.randbelow(len(_SYMBOLS)) for _ in range(_SHORT_LENGTH - 1)]
    text = "".join(_SYMBOLS[value] for value in [*values, _remainder([*values, 0])])
    return "-".join(text[start : start + 4] for start in range(0, _SHORT_LENGTH, 4))


def read_code(typed: str) -> Code:
    if len(typed) > 16 * limits.CODE_CHARACTERS:
        raise InvalidInput("That is far too long for a pairing code. Copy just the code.")
    bare = _WRAPPING.sub("", typed)
    undashed = _DASHES.sub("", bare)
    return _read_short(undashed) if len(undashed) <= _LONGEST_TYPED else _read_long(bare.rstrip("="))


def is_same_code(one: str, other: str) -> bool:
    try:
        return read_code(one) == read_code(other)
    except InvalidInput:
        return False


def _read_short(text: str) -> Code:
    text = text.upper().translate(_LOOK_ALIKES)
    if len(text) != _SHORT_LENGTH:
        raise InvalidInput(
            f"That code has a typo: a short code has {_SHORT_LENGTH} characters, and it has {len(text)}. "
            "Compare it with what `agent-bridge pair` shows on the other PC."
        )
    if not set(text) <= set(_SYMBOLS) or _remainder([_SYMBOLS.index(symbol) for symbol in text]):
        raise InvalidInput("That code has a typo. Compare it with the one on the other PC, and type it again.")
    # HKDF-SHA256 with no salt, for one block of output.
    extracted = hmac.digest(bytes(32), text.encode(), "sha256")
    return Code(hmac.digest(extracted, _SHORT_LABEL + b"\x01", "sha256").hex())


def _read_long(text: str) -> Code:
    try:
        if len(text) > limits.CODE_CHARACTERS or not re.fullmatch(r"[A-Za-z0-9_-]+", text):
            raise ValueError
        code = structure(orjson.loads(base64.urlsafe_b64decode(text + "==")), _LongCode)
    except ValueError, InvalidInput:
        raise InvalidInput("That is not a whole pairing code. Copy all of it again, or use the short code.") from None
    return Code(code.key, code.identity)


def _remainder(values: list[int]) -> int:
    """The symbols as a polynomial over GF(32), at x = 2. Any one wrong symbol or swapped pair changes it."""

    def step(total: int, value: int) -> int:
        return (total << 1) ^ (0b100101 if total & 0b10000 else 0) ^ value

    return functools.reduce(step, values, 0)
