"""Reading and checking what a request carries."""

import json
import re

from twisted.web.server import Request

from agentbridge import limits
from agentbridge.dashboard.replies import Rejection
from agentbridge.errors import InvalidInput
from agentbridge.wire.schema import UUID, structure

BODY_CHARACTERS = 256 * limits.KIB
BODY_BYTES = 4 * BODY_CHARACTERS
TOO_LARGE = f"The request is longer than {BODY_CHARACTERS:,} characters. Send long text as a file."

_LITERAL = re.compile("true|false|0|[1-9][0-9]{0,15}")


def read[T](request: Request, kind: type[T]) -> T:
    """The body as `kind`. An empty one counts as `{}`."""
    assert request.content is not None
    try:
        text = request.content.read().decode("utf-8-sig")
        if len(text) > BODY_CHARACTERS:
            raise Rejection(413, TOO_LARGE)
        document = json.loads(text) if text.strip() else {}
    except ValueError, RecursionError:
        raise Rejection(400, "The request is not valid JSON. Send one object, encoded as UTF-8.") from None
    return check(document, kind)


def read_query[T](request: Request, kind: type[T]) -> T:
    """The query string as `kind`. An `id` or a `text` stays text, even if it reads as a number."""
    given = {
        name.decode(errors="replace"): each[0].decode(errors="replace") for name, each in (request.args or {}).items()
    }
    literals = {name: json.loads(text) for name, text in given.items() if _LITERAL.fullmatch(text)}
    return check(given | {name: value for name, value in literals.items() if name not in ("id", "text")}, kind)


def check[T](value: object, kind: type[T]) -> T:
    try:
        return structure(value, kind)
    except InvalidInput as error:
        raise Rejection(400, f"In the request, {error}.") from None


def check_id(text: str) -> str:
    if not UUID.pattern.fullmatch(text) or text != text.lower():
        raise Rejection(400, "The id in the path must be a UUID in lower case.")
    return text
