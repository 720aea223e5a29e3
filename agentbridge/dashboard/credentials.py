"""The two secrets of one launch."""

import hmac
import secrets

import attrs


@attrs.frozen(repr=False, eq=False)
class Secret:
    text: str = attrs.Factory(lambda: secrets.token_hex(24))

    def matches(self, offered: bytes | None) -> bool:
        return hmac.compare_digest(offered or b"", self.text.encode())


@attrs.frozen
class Credentials:
    cookie: Secret = attrs.Factory(Secret)
    # A browser sends the cookie to every port of this host, so mail needs a second, unrelated secret.
    mail_key: Secret = attrs.Factory(Secret)

    def sign_in_url(self, origin: str) -> str:
        """The key rides in the fragment, which a browser keeps across the redirect. No response ever holds it."""
        return f"{origin}/?t={self.cookie.text}#key={self.mail_key.text}"
