"""The web site: what is served behind which guard, and how much of a request is read."""

import shlex
import subprocess
import sys
from io import BytesIO
from typing import cast

from twisted.internet.interfaces import ITCPTransport
from twisted.web import http
from twisted.web.server import Request, Site

from agentbridge.broker import Broker
from agentbridge.dashboard.api import Api
from agentbridge.dashboard.bodies import BODY_BYTES, TOO_LARGE
from agentbridge.dashboard.credentials import Credentials
from agentbridge.dashboard.guard import Guard
from agentbridge.dashboard.mail import MailApi
from agentbridge.dashboard.page import Page
from agentbridge.dashboard.replies import encode
from agentbridge.home import Home

IDLE_SECONDS = 120


class DashboardSite(Site):
    def __init__(self, broker: Broker, credentials: Credentials) -> None:
        option = home_option(broker.home)
        guard = Guard(credentials, option, Page(), Api(broker, option).app.resource(), MailApi(broker).app.resource())
        Site.__init__(
            self,
            guard,
            requestFactory=_BoundedRequest,
            timeout=IDLE_SECONDS,
            reactor=broker.runtime.clock,
            parsePOSTFormSubmission=False,
        )

    def log(self, request: http.Request) -> None:
        """Keep no access log: the sign-in secret is in a URL."""


def home_option(home: Home) -> str:
    """What to add to a command so that it reaches this broker."""
    if home.path == Home("~/.agent-bridge").path:
        return ""
    quote = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return " " + quote(["--home", str(home.path)])


class _BoundedRequest(Request):
    """A stock request spools a body of any size to disk before anybody has checked who sent it."""

    _refused = False

    def gotLength(self, length: int | None) -> None:
        self.content = self._body = BytesIO()
        self._check_size(length or 0)

    def handleContentChunk(self, data: bytes) -> None:
        self._check_size(self._body.tell() + len(data))
        if not self._refused:
            self._body.write(data)

    def process(self) -> None:
        if not self._refused:
            Request.process(self)

    def _check_size(self, size: int) -> None:
        if size <= BODY_BYTES or self._refused:
            return
        self._refused = True
        body = encode({"error": TOO_LARGE})
        headers = [(b"Content-Type", b"application/json"), (b"Content-Length", b"%d" % len(body))]
        self.channel.writeHeaders(b"HTTP/1.1", b"413", b"Content Too Large", [*headers, (b"Connection", b"close")])
        self.channel.write(body)
        # A full close would reset a client that is still sending, and it would never read the answer.
        cast(ITCPTransport, self.transport).loseWriteConnection()
