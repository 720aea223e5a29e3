"""What to tell a person when a link cannot be made."""

import errno

from agentbridge import limits
from agentbridge.wire.addresses import Address

OFF = "Networking is off. Turn it on with `agent-bridge connect`."
OWN_CODE = "That code is this PC's own. Use it on the other PC."

_NEW_CODE = "Make a new one on the other PC with `agent-bridge pair`."
_USED = f"The code has already been used. {_NEW_CODE}"
_DEAD_CODE = {
    "expired": f"The code has expired, as each does after ten minutes. {_NEW_CODE}",
    "used": _USED,
    "unlinked": _USED,
    "withdrawn": f"The code was revoked. {_NEW_CODE}",
    "renamed": f"The other PC was renamed after it made the code. {_NEW_CODE}",
}

_SELF = "That code is this PC's own, or its home is a copy of the other's. Use the code on the other PC."
_SAME_NAME = "Both PCs are called {other}. Rename one with `agent-bridge configure --name NAME`."

_HERE = {
    "self": _SELF,
    "same-name": _SAME_NAME,
    "already-paired": "{other} is already paired. To pair it afresh, first run `agent-bridge unlink` on both PCs.",
    "name-taken": "Another PC called {other} is already paired. Run `agent-bridge unlink {other}`, or rename one.",
    "full": f"This PC already has {limits.PAIRINGS} pairings, which is the most. Unlink one first.",
}

_THERE = {
    "self": _SELF,
    "same-name": _SAME_NAME,
    "already-paired": "{own} is already paired with {other}. Run `agent-bridge unlink {own}` there, then try again.",
    "name-taken": "Another PC called {own} is already paired with {other}. Unlink it there, or rename this one.",
    "full": f"{{other}} already has {limits.PAIRINGS} pairings, which is the most. Unlink one there.",
    **_DEAD_CODE,
    "unlinked": "{other} has unlinked this PC. Run `agent-bridge unlink {other}`, and pair again if you want to.",
    "revoked": f"The code has expired or has already been used. {_NEW_CODE}",
    "storage": "{other} cannot save its keys. Run `agent-bridge doctor` there, then try again.",
    "identity": "{other} holds this key for another PC or name. Unlink on both PCs, and pair with a new code.",
    "duplicate": (
        "Another running PC is linked to {other} as {own}, so a home was probably copied. "
        "On the copy, delete network/keys.json, choose another name and pair it afresh."
    ),
}

# Why we turned a PC away, for the person at this one.
_WE_REFUSED = {
    "self": "{other} has this PC's identity, so a home was probably copied. Delete network/keys.json on the copy.",
    "same-name": _SAME_NAME,
    "already-paired": "{other} used a new code, but is paired already. Run `agent-bridge unlink {other}` first.",
    "name-taken": _HERE["name-taken"],
    "full": f"{{other}} could not be paired. {_HERE['full']}",
    "identity": "{other} has the key of a PC with another name or identity. Unlink on both PCs, and pair again.",
    "short": "{other} used a short code, which its broker cannot replace with a key. Give it the long code.",
    "expired": "{other} tried a code that had expired. Make a new one with `agent-bridge pair`.",
    "used": "{other} tried a code that had been used. Make a new one with `agent-bridge pair`.",
    "withdrawn": "{other} tried a code that had been revoked.",
    "renamed": "{other} tried a code from before this PC was renamed. Make a new one with `agent-bridge pair`.",
    "unlinked": "{other} that was unlinked here still dials. Run `agent-bridge unlink` there too.",
}


def we_refused(cause: str, other: str) -> str:
    return _WE_REFUSED.get(cause, "{other} tried a code or key that this PC does not know.").format(other=other)


def code_rejected(cause: str | None, address: Address, inviter: str | None) -> str:
    """Only our brokers give a cause, and only for a code that they made."""
    if cause in _DEAD_CODE:
        return _DEAD_CODE[cause]
    suspect = f"it is not {inviter}, which made the code" if inviter else "it is not the PC that made the code"
    return (
        f"The PC at {address} does not know that code. Either {suspect}, or the code is wrong, expired or already "
        "used. Check the address, which `agent-bridge pair` shows on the other PC along with a new code."
    )


def other_pc_there(address: Address, found: str, inviter: str) -> str:
    return f"{address} is {found}, but the code is from {inviter}. Give the address that is shown beside the code."


def key_rejected(cause: str | None, other: str) -> str:
    if cause == "unlinked":
        return refused_there(cause, other, "")
    return f"The PC at that address does not know the key of {other}. Check the address, or unlink and pair again."


def unlinked_by(other: str) -> str:
    return (
        f"{other} has unlinked this PC. Run `agent-bridge connect` on both to pair again, "
        f"or `agent-bridge unlink {other}` to forget it."
    )


def heard_elsewhere(other: str, address: Address) -> str:
    return f"{other} may have moved: it was heard at {address}. Run `agent-bridge relink {other} {address}`."


def refused_here(obstacle: str, other: str) -> str:
    return _HERE[obstacle].format(other=other)


def refused_there(refusal: str, other: str, own: str) -> str:
    return _THERE[refusal].format(other=other, own=own) if refusal in _THERE else turned_down(other, own)


def turned_down(other: str, own: str) -> str:
    return f"{other} turned this PC down. If a PC called {own} is already paired there, unlink it and try again."


def hung_up_on(other: str) -> str:
    return (
        f"{other} took the key and then hung up. It may still hold an old link to this PC, which soon passes. "
        "If it does not, another running PC has a copy of this one's home."
    )


def left_unfinished(other: str) -> str:
    return f"Pairing with {other} did not finish. Use a code again there, or unlink it."


def finishes_later(other: str, problem: str) -> str:
    return f"{problem} The pairing with {other} is saved, and finishes by itself once it can be reached."


def own_address(address: Address) -> str:
    return f"{address} is this PC. Give the other PC's address, which `agent-bridge network` shows there."


def wrong_identity(address: Address, other: str) -> str:
    return (
        f"The PC at {address} has the key, but not the name and identity of {other}. "
        "If it was renamed, unlink on both PCs and pair again."
    )


def unknown_host(address: Address) -> str:
    return f"Cannot find a host called {address.host}. Check it, or use its IP address."


def unknown_zone(address: Address) -> str:
    return f"{address} must name one of this PC's network interfaces after a percent sign, as in [fe80::2%eth0]."


def nothing_listening(address: Address) -> str:
    return (
        f"Nothing is listening at {address}. Check that the broker runs there, "
        "with networking on and not bound to 127.0.0.1 (`agent-bridge doctor`)."
    )


def no_answer(address: Address, os_error: int | None = None) -> str:
    # `doctor` looks for the first of these, which is all that macOS says when it denies Local Network access.
    cause = {errno.EHOSTUNREACH: " (no route to host)", errno.ENETUNREACH: " (the network is unreachable)"}
    return (
        f"No answer from {address}{cause.get(os_error or 0, '')}. "
        "Check the address, that the PC is awake, and its firewall."
    )


def broke_off(address: Address, reason: str) -> str:
    return f"No answer from a broker at {address}: {reason}. Check the address and port, then try again."


def waiting_for(bind: str) -> str:
    return (
        f"This PC does not have the address {bind}, so other PCs cannot dial it. It listens as soon as that network "
        "is up, and dials out meanwhile. To choose another address, run `agent-bridge configure --bind ADDRESS`."
    )


def cuts_off(names: list[str], own: str, *, turning_off: bool) -> str:
    cause = f"This cuts off the PCs that dial this one: {', '.join(names)}."
    if turning_off:
        return f"{cause} They come back when networking is turned on again."
    return f"{cause} On each that can reach the new address, run `agent-bridge relink {own} ADDRESS`."
