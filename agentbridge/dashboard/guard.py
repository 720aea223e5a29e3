"""The checks that every request passes before it is routed, so no route can go without them."""

import re
from typing import Any

from twisted.web.resource import IResource, Resource
from twisted.web.server import Request

from agentbridge.dashboard.credentials import Credentials
from agentbridge.dashboard.page import POLICY, Page
from agentbridge.dashboard.replies import refuse

COOKIE = "ab_ui"

# Any other name may be a web site's own, pointed at this PC.
_LOCAL_HOST = re.compile(rb"(127\.0\.0\.1|localhost)(:[0-9]{1,5})?")
_SIGN_IN = "Run `agent-bridge dashboard` to sign in."
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Server": "agent-bridge",
    "X-Content-Type-Options": "nosniff",
}


class Guard(Resource):
    isLeaf = True

    def __init__(self, credentials: Credentials, page: Page, api: IResource, mail: IResource) -> None:
        Resource.__init__(self)
        self._credentials = credentials
        self._page = page
        self._api = api
        self._mail = mail

    def render(self, request: Request) -> Any:
        for name, value in _HEADERS.items():
            request.setHeader(name, value)
        path = request.postpath or []
        cookie = self._credentials.cookie
        if not _LOCAL_HOST.fullmatch(request.getHeader(b"host") or b""):
            return refuse(request, 403, "The dashboard answers only to the names 127.0.0.1 and localhost.")
        if request.method == b"GET" and request.path == b"/" and (offered := (request.args or {}).get(b"t")):
            return self._sign_in(request) if cookie.matches(offered[0]) else self._page.signed_out(request)
        if not cookie.matches(request.getCookie(COOKIE.encode())):
            if request.path == b"/":
                return self._page.signed_out(request)
            return refuse(request, 403, f"You are not signed in. {_SIGN_IN}")
        if request.method not in (b"GET", b"HEAD") and request.getHeader(b"x-agent-bridge") != b"1":
            return refuse(request, 403, "This request needs the header x-agent-bridge: 1.")
        # Mail has a router of its own, so no spelling of a path reaches it without the key.
        if path[:2] == [b"api", b"mail"]:
            if not self._credentials.mail_key.matches(request.getHeader(b"x-agent-bridge-key")):
                return refuse(request, 403, f"Mail needs the key at the end of the sign-in link. {_SIGN_IN}")
            return self._mail.render(request)
        return (self._api if path[:1] == [b"api"] else self._page).render(request)

    def _sign_in(self, request: Request) -> bytes:
        secret = self._credentials.cookie.text
        request.cookies.append(f"{COOKIE}={secret}; HttpOnly; SameSite=Strict; Path=/".encode())
        request.redirect(b"/")
        return b""
