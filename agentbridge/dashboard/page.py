"""The files of the page, served from memory."""

from pathlib import Path

from twisted.web.resource import Resource
from twisted.web.server import Request

from agentbridge.dashboard.replies import refuse

# Trusted types make the browser itself refuse to turn any string into markup.
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)

_FOLDER = Path(__file__).with_name("static")
# The system's own table is not to be trusted: on Windows it often calls JavaScript plain text.
_TYPES = {".css": "text/css", ".html": "text/html", ".js": "text/javascript", ".svg": "image/svg+xml"}


class Page(Resource):
    def __init__(self) -> None:
        Resource.__init__(self)
        self._files = {
            f"/{file.name}".encode(): (_TYPES[file.suffix], file.read_bytes())
            for file in _FOLDER.iterdir()
            if file.suffix in _TYPES
        }

    def render(self, request: Request) -> bytes:
        path = b"/index.html" if request.path == b"/" else request.path
        if path not in self._files or request.method not in (b"GET", b"HEAD"):
            return refuse(request, 404, "There is no such page. The dashboard is at /.")
        kind, content = self._files[path]
        request.setHeader("Content-Type", f"{kind}; charset=utf-8")
        return content
