"""How the two ends of the local socket prove to each other that they know the token, without sending it."""

import hmac
from typing import Literal

Role = Literal["broker", "client"]


def proof(token: str, role: Role, challenge: str) -> str:
    """The role is signed too, so that one side's proof cannot be played back as the other's."""
    return hmac.digest(token.encode(), f"{role} {challenge}".encode(errors="replace"), "sha256").hex()


def proves(claim: object, token: str, role: Role, challenge: str) -> bool:
    return isinstance(claim, str) and claim.isascii() and hmac.compare_digest(claim, proof(token, role, challenge))
