"""Turning what a handler returns or raises into a response."""

import functools
import json
from collections.abc import Awaitable, Callable
from typing import Any

from klein import Klein
from twisted.internet.defer import Deferred
from twisted.logger import Logger
from twisted.python.failure import Failure
from twisted.web.server import Request
from werkzeug.exceptions import HTTPException

from agentbridge.dashboard.screening import screened
from agentbridge.errors import BridgeError, InvalidInput, NotFound
from agentbridge.wire.schema import Document

Handler = Callable[..., Awaitable[Document]]

log = Logger()


class Rejection(Exception):
    """A refusal that names its own status code."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


def encode(document: Document) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()


def refuse(request: Request, status: int, text: str) -> bytes:
    return _reply(request, status, {"error": screened(text)})


def router() -> Klein:
    app = Klein()
    app.url_map.merge_slashes = False
    app.handle_errors(HTTPException)(_unknown)
    return app


def endpoint(
    app: Klein, method: str, path: str, *, invalid: int = 400, missing: int = 409, refused: int = 409, broken: int = 500
) -> Callable[[Handler], object]:
    """Route to a handler that returns JSON. The status codes are for `InvalidInput`, `NotFound`, any other
    `BridgeError`, and a bug."""

    def register(handler: Handler) -> object:
        async def answer(api: object, request: Request, parts: dict[str, str]) -> bytes:
            try:
                return _reply(request, 200, await handler(api, request, **parts))
            except Rejection as error:
                return refuse(request, error.status, str(error))
            except InvalidInput as error:
                return refuse(request, invalid, str(error))
            except NotFound as error:
                return refuse(request, missing, str(error))
            except BridgeError as error:
                return refuse(request, refused, str(error))
            except Exception:
                log.failure("The dashboard failed to answer {method} {path}", method=method, path=path)
                return refuse(request, broken, "The broker failed. See agentbridge.log in its home for the cause.")

        @functools.wraps(handler)
        def route(api: object, request: Any, /, **parts: str) -> Deferred[bytes]:
            # Klein cancels what it is given when the browser leaves, which must not cut a pairing or a save short.
            shield: Deferred[bytes] = Deferred()
            Deferred.fromCoroutine(answer(api, request, parts)).chainDeferred(shield)
            return shield

        return app.route(path, methods=[method])(route)

    return register


def _unknown(self: object, request: Any, failure: Failure) -> bytes:
    return refuse(request, 404, "There is no such endpoint. Check the method and the path.")


def _reply(request: Request, status: int, document: Document) -> bytes:
    body = encode(document)
    request.setResponseCode(status)
    request.setHeader("Content-Type", "application/json")
    request.setHeader("Content-Length", str(len(body)))
    return body
