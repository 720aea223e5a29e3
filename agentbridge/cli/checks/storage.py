"""Checks on the home and its disk."""

import json
import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from agentbridge import limits
from agentbridge.cli import formats
from agentbridge.cli.checks.result import Check, failed, passed
from agentbridge.client import FINAL_STATUSES
from agentbridge.errors import BridgeError, InvalidInput
from agentbridge.home import Home
from agentbridge.launch import REFUSED, why_unusable
from agentbridge.network.keyfile import KeyStore
from agentbridge.system.files import require_private
from agentbridge.text import one_line
from agentbridge.wire.schema import Document, structure


def check_access(home: Home) -> Check | None:
    """A failure if this process cannot use the home at all, as in a sandbox, or after a broker was run under sudo."""
    for path in (_nearest_folder(home), *filter(os.path.isfile, (home.lock, home.database, home.log))):
        # Really tried, since `os.access` knows nothing of some sandboxes.
        try:
            with tempfile.TemporaryFile(dir=path) if path.is_dir() else path.open("r+b"):
                pass
        except OSError as error:
            if error.errno in REFUSED:
                return failed("permissions", why_unusable(path, error))
    return None


def check_permissions(home: Home) -> Check:
    problems = []
    if sys.platform != "win32" and home.path.is_dir() and home.path.stat().st_mode & 0o022:
        problems.append(f"Other accounts can write to {home.path}. Run `chmod 700 {shlex.quote(str(home.path))}`.")
    for path in filter(os.path.lexists, (home.network, home.keys, home.endpoint)):
        try:
            require_private(path)
        except BridgeError as error:
            problems.append(str(error))
    return failed("permissions", *problems) if problems else passed("permissions", "Secrets are for this account only.")


def check_keys(home: Home) -> Check:
    if not os.path.lexists(home.keys):
        return passed("keys", "None yet. They are made when networking first starts.")
    try:
        pairings = KeyStore.open(home).pairings
    except BridgeError as error:
        return failed("keys", str(error))
    return passed("keys", f"{home.keys} is sound, with {formats.count(len(pairings), 'pairing')}.")


def check_hard_links(home: Home) -> Check:
    folder = _nearest_folder(home)
    try:
        with tempfile.TemporaryDirectory(prefix="agentbridge.doctor-", dir=folder) as scratch:
            original = Path(scratch, "original")
            original.touch()
            os.link(original, Path(scratch, "link"))
    except OSError as error:
        advice = "Received files need one. Keep the home on a local disk that is not FAT or exFAT."
        return failed("hard links", f"Cannot make a hard link in {folder}: {error.strerror}.", advice)
    if len({path.stat().st_dev for path in (folder, home.inbox, home.transfers) if os.path.exists(path)}) > 1:
        advice = "Received files are linked from one to the other, so keep all of the home on one."
        return failed("hard links", f"{home.inbox} and {home.transfers} are not on the home's file system.", advice)
    return passed("hard links", "They work here, as received files need.")


def check_free_space(home: Home) -> Check:
    total, _, free = shutil.disk_usage(_nearest_folder(home))
    floor = limits.free_space_floor(total)
    if free < floor + 64 * limits.MIB:
        reserve = f"Transfers leave {formats.size(floor)} untouched."
        advice = "Free some, for instance with `agent-bridge clean --inbox`."
        return failed("free space", f"Only {formats.size(free)} is free.", reserve, advice)
    return passed("free space", f"{formats.size(free)} is free.")


def check_node_transfers(home: Home) -> Check | None:
    """A failure if the Node broker left transfers unfinished here. We neither resume nor remove them."""
    unfinished = [path.stem for path in sorted(home.transfers.glob("*.json")) if _is_unfinished_by_node(path)]
    if not unfinished:
        return None
    found = f"The Node broker left {formats.count(len(unfinished), 'transfer')} unfinished, which cannot go on:"
    advice = f"Have the files sent again, and delete the folder and the .json file of each id in {home.transfers}."
    return failed("node transfers", "\n  ".join([found, *map(one_line, unfinished)]) + f"\n{advice}")


def _is_unfinished_by_node(state_file: Path) -> bool:
    try:
        state = structure(json.loads(state_file.read_bytes()), Document)
    except OSError, ValueError, RecursionError, InvalidInput:
        # The broker reports a damaged one.
        return False
    return "agentbridgeFormat" not in state and state.get("status") not in FINAL_STATUSES


def _nearest_folder(home: Home) -> Path:
    """The home, or where it will be made."""
    return next(filter(os.path.isdir, (home.path, *home.path.parents)))
