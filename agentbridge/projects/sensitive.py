"""Files that are not sent unless asked for, and files whose arrival is worth a look."""

import contextlib
import re
from collections.abc import Iterable
from pathlib import Path

_ENVIRONMENT = (
    r"\.env(?:(?![a-z]|[^/]*(?:example|sample|template|dist)$)[^/]*)?"
    r"|(?!example|sample)[^/]+\.env(?:\.(?:local|bak|backup|old|orig|save|sw[op]))?"
)
_KEYS = r"id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?|[^/]+\.(?:p12|pfx|jks|keystore|ppk)|master\.key"
# With the copies that editors leave.
_SECRET_NAME = re.compile(f"#?(?:{_ENVIRONMENT}|{_KEYS})[~#]?", re.IGNORECASE)
# With the start of the key itself, so that code which only mentions the heading is no secret. JSON writes \n.
_KEY_TEXT = re.compile(
    rb"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn])+(?:[A-Za-z0-9+/]{32}|[A-Za-z-]+: )"
    rb"|AGE-SECRET-KEY-1\w{50}"
)
_SNIFFED_BYTES = 16384
_RUN_BY_TOOLS = re.compile(
    r"(?:^|/)(?:\.(?:claude|codex|opencode|agents|cursor|gemini|vscode|devcontainer|husky|githooks)(?:/|$)"
    r"|(?:\.mcp\.json|\.envrc|opencode\.jsonc?|(?:claude|agents)(?:\.\w+)?\.md|\.?mise\.toml|\.?lefthook\.ya?ml"
    r"|\.pre-commit-config\.yaml)$)",
    re.IGNORECASE,
)


def has_secret_name(path: str) -> bool:
    return _SECRET_NAME.fullmatch(path, path.rfind("/") + 1) is not None


def holds_private_key(file: Path) -> bool:
    # An editor's or a build's temporary file may be gone already.
    with contextlib.suppress(FileNotFoundError), open(file, "rb", buffering=0) as opened:
        return _KEY_TEXT.search(opened.read(_SNIFFED_BYTES)) is not None
    return False


def run_by_tools(folder: Path, paths: Iterable[str]) -> list[str]:
    """The folder may itself be a tool's, or lie in one, unless it is a checkout that the tool keeps there."""
    inside = _RUN_BY_TOOLS.search(folder.as_posix().rpartition("/worktrees/")[2])
    return [path for path in paths if inside or _RUN_BY_TOOLS.search(path)]
