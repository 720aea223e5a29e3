"""The checks that every request passes before it is routed, so no route can go without them.

A browser sends a host's cookies to all of its ports, so it is given none. The page keeps the key in its own origin's
storage and sends it as a header. Only a script is given a cookie.
"""

import re
from typing import Any

from twisted.web.resource import IResource, Resource
from twisted.web.server import Request

from agentbridge.dashboard.credentials import Credentials
from agentbridge.dashboard.page import POLICY
from agentbridge.dashboard.replies import refuse

COOKIE = "ab_ui"

# Any other name may be a web site's own, pointed at this PC.
_LOCAL_HOST = re.compile(rb"(127\.0\.0\.1|localhost)(:[0-9]{1,5})?")
# Node's fetch sends Sec-Fetch-Mode too, so that is no sign. Browsers older than the first two send the third.
_SIGNS_OF_A_BROWSER = (b"sec-fetch-site", b"sec-fetch-dest", b"upgrade-insecure-requests")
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

    def __init__(
        self, credentials: Credentials, home_option: str, page: IResource, api: IResource, mail: IResource
    ) -> None:
        Resource.__init__(self)
        self._credentials = credentials
        self._way_in = f"Run `agent-bridge dashboard{home_option}` to sign in."
        self._page = page
        self._api = api
        self._mail = mail

    def render(self, request: Request) -> Any:
        for name, value in _HEADERS.items():
            request.setHeader(name, value)
        if not _LOCAL_HOST.fullmatch(request.getHeader(b"host") or b""):
            return refuse(request, 403, "The dashboard answers only to the names 127.0.0.1 and localhost.")
        path = request.postpath or []
        for_api = path[:1] == [b"api"]
        secret = self._credentials.secret
        offered = (request.args or {}).get(b"t") if (request.method, request.path) == (b"GET", b"/") else None
        if not for_api and any(map(request.getHeader, _SIGNS_OF_A_BROWSER)):
            # The page's files hold no secret. It keeps the key of a link, so a stale link must not reach it.
            return _to_the_page(request) if offered and not secret.matches(offered[0]) else self._page.render(request)
        if offered and secret.matches(offered[0]):
            request.cookies.append(f"{COOKIE}={secret.text}; HttpOnly; SameSite=Strict; Path=/".encode())
            return _to_the_page(request)

        header = request.getHeader(b"x-agent-bridge-key")
        has_key = self._credentials.key.matches(header)
        if not (has_key or secret.matches(header) or secret.matches(request.getCookie(COOKIE.encode()))):
            return refuse(request, 403, f"You are not signed in. {self._way_in}")
        if request.method not in (b"GET", b"HEAD") and request.getHeader(b"x-agent-bridge") != b"1":
            return refuse(request, 403, "This request needs the header x-agent-bridge: 1.")
        # Mail has a router of its own, so no spelling of a path reaches it without the key.
        if path[:2] == [b"api", b"mail"]:
            if not has_key:
                return refuse(request, 403, f"Mail needs the key at the end of the sign-in link. {self._way_in}")
            return self._mail.render(request)
        return (self._api if for_api else self._page).render(request)


def _to_the_page(request: Request) -> bytes:
    request.redirect(b"/")
    return b""
