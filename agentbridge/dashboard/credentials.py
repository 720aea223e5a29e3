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
    # Opens all but mail. A script holds it as a cookie.
    secret: Secret = attrs.Factory(Secret)
    # Opens everything. It is never a cookie, and no response holds it.
    key: Secret = attrs.Factory(Secret)

    def sign_in_url(self, origin: str) -> str:
        return f"{origin}/?t={self.secret.text}#key={self.key.text}"
