"""How codes and pairings end, as edits of the keys. What ends leaves its digest, so that its holder can be told why."""

from collections.abc import Iterable

import attrs

from agentbridge.network.keyfile import MOST_SPENT, Invitation, Keys, Pairing, Spent
from agentbridge.wire.codes import digest_of


def without_codes(keys: Keys, ended: list[Invitation], cause: str) -> Keys:
    """A pairing that was begun with a code which has ended can be finished only with the key that it was given."""
    live = [each for each in keys.invitations if each not in ended]
    live_ids = {each.id for each in live}
    pairs = [
        attrs.evolve(each, key=each.pending_key)
        if each.pending_key and each.rotated is None and each.invitation not in live_ids
        else each
        for each in keys.pairs
    ]
    secrets = [key for invitation in ended for key in invitation.secrets]
    return _remembering(attrs.evolve(keys, invitations=live, pairs=pairs), secrets, cause)


def without_pairing(keys: Keys, id: str) -> Keys:
    """The code of an unfinished pairing ends with it."""
    gone = [each for each in keys.pairs if each.id == id]
    keys = attrs.evolve(
        keys,
        pairs=[each for each in keys.pairs if each.id != id],
        unlinked_by=[each for each in keys.unlinked_by if each.id != id],
    )
    for pairing in gone:
        keys = _remembering(keys, [pairing.pending_key or pairing.key], "unlinked")
        keys = without_codes(keys, codes_of(keys, pairing), "withdrawn")
    return keys


def codes_of(keys: Keys, pairing: Pairing) -> list[Invitation]:
    """The code that began `pairing`, for as long as it is live."""
    return [each for each in keys.invitations if each.id == pairing.invitation]


def why_spent(keys: Keys, digest: str) -> str | None:
    return next((each.cause for each in reversed(keys.spent) if each.digest == digest), None)


def _remembering(keys: Keys, secrets: Iterable[str], cause: str) -> Keys:
    spent = [*keys.spent, *(Spent(digest_of(key), cause) for key in secrets)]
    return attrs.evolve(keys, spent=spent[-MOST_SPENT:])
