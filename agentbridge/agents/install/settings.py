"""A client's settings file, edited so that whatever is not ours stays as it was."""

import codecs
import json
import re
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tomlkit

from agentbridge.errors import BridgeError
from agentbridge.system.files import replace_file

Document = dict[str, Any]


class TextFile:
    """Its text has no BOM and plain line ends; the file keeps the ones that it had."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def read_text(self) -> str:
        try:
            return self._content().decode("utf-8-sig").replace("\r\n", "\n")
        except UnicodeDecodeError:
            raise self.refusal("it is not saved as UTF-8") from None

    def write_text(self, text: str) -> None:
        old = self._content()
        content = (text.replace("\n", "\r\n") if b"\r\n" in old else text).encode(errors="backslashreplace")
        # People keep these files in a dotfiles folder and link to them.
        target = self.path.resolve()
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o600
            replace_file(target, codecs.BOM_UTF8 * old.startswith(codecs.BOM_UTF8) + content, mode)
        except OSError as error:
            raise BridgeError(f"Cannot write {self.path}: {error.strerror}. Check its permissions.") from None

    def refusal(self, reason: str) -> BridgeError:
        return BridgeError(f"Cannot use {self.path}: {reason}. Correct the file, then try again.")

    def _content(self) -> bytes:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise BridgeError(f"Cannot read {self.path}: {error.strerror}. Check its permissions.") from None


class SettingsFile(TextFile):
    """A JSON object."""

    def read(self) -> Document:
        try:
            document = self._parse(self.read_text())
        except json.JSONDecodeError as error:
            raise self.refusal(f"it is not valid JSON at line {error.lineno}, column {error.colno}") from None
        except tomlkit.exceptions.TOMLKitError as error:
            raise self.refusal(f"it is not valid TOML ({error})") from None
        if not isinstance(document, dict):
            raise self.refusal("it must hold one JSON object")
        return document

    def get[T: (dict[str, Any], list[Any])](self, kind: type[T], *keys: str) -> T:
        """What is under `keys`, or an empty `kind`."""
        return self.within(self.read(), kind, *keys)

    def within[T: (dict[str, Any], list[Any])](self, document: Document, kind: type[T], *keys: str) -> T:
        """What `document` has under `keys`, which is added if it is missing."""
        value: Any = document
        for depth, key in enumerate(keys, 1):
            wanted = kind if depth == len(keys) else dict
            if key not in value:
                value[key] = wanted()
            value = value[key]
            if not isinstance(value, wanted):
                raise self.refusal(f"{'.'.join(keys[:depth])} must be {'a list' if wanted is list else 'an object'}")
        found: T = value
        return found

    def edit(self, change: Callable[[Document], object]) -> None:
        document = self.read()
        change(document)
        text = self._render(document)
        if text.strip() in ("", "{}") and not self.path.is_symlink():
            self.path.unlink(missing_ok=True)
        else:
            self.write_text(text)

    def _parse(self, text: str) -> object:
        return json.loads(text) if text.strip() else {}

    def _render(self, document: Document) -> str:
        indent = re.search(r'^[ \t]+(?=")', self.read_text(), re.MULTILINE)
        return json.dumps(document, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"


class TomlFile(SettingsFile):
    def _parse(self, text: str) -> object:
        return tomlkit.parse(text)

    def _render(self, document: Document) -> str:
        return tomlkit.dumps(document)


def prune(document: Document, *keys: str) -> None:
    """Drop what is under `keys` if it is empty, and then each parent that this leaves empty."""
    first, *rest = keys
    if rest:
        prune(document[first], *rest)
    if not document[first]:
        del document[first]
