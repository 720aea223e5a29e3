"""Two brokers on this PC pair, then trade a project, a message and a folder. It all happens in a scratch folder."""

import filecmp
import importlib.util
import json
import shlex
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

PROGRAM = '''"""Count words."""


def count(text):
    """
    >>> count("one  two")
    2
    """
    return len(text.split(" "))
'''


class PC:
    """Stands in for one PC: a home of its own, and the command run against it."""

    def __init__(self, scratch: Path, name: str) -> None:
        self.name = name
        self._command = [sys.executable, "-m", "agentbridge", "--home", str(scratch / name)]

    def show(self, *arguments: str) -> None:
        """Run a command as a person would, with its output on the screen."""
        print(f"{self.name}$ agent-bridge {shlex.join(arguments)}", flush=True)
        subprocess.run([*self._command, *arguments], check=True)

    def ask(self, *arguments: str) -> dict:
        """Run a command as a script would, for its JSON."""
        return json.loads(subprocess.check_output([*self._command, *arguments, "--json"]))


def narrate(text: str) -> None:
    print(f"\n== {text}\n", flush=True)


def pair(desk: PC, laptop: PC) -> None:
    code = desk.ask("pair")["shortCode"]
    narrate(f"On desk, `agent-bridge pair` gives the code {code}. It works once; laptop uses it.")
    laptop.show("link", f"127.0.0.1:{desk.ask('network')['port']}", code)
    laptop.show("verify", "desk")


def git(folder: Path, *arguments: str) -> None:
    identity = ["-c", "user.name=Demo", "-c", "user.email=demo@example.org", "-c", "commit.gpgSign=false"]
    subprocess.run(["git", "--no-pager", *identity, *arguments], cwd=folder, check=True)


def run_tests(pc: PC, folder: Path) -> bool:
    print(f"{pc.name}$ python -m doctest words.py", flush=True)
    done = subprocess.run([sys.executable, "-B", "-m", "doctest", "words.py"], cwd=folder, capture_output=True)
    print("A test fails." if done.returncode else "The tests pass.", flush=True)
    return not done.returncode


def apply_what_came(pc: PC, *folder: str) -> None:
    (notice,) = pc.ask("inbox", "--peek", "--wait", "10")["messages"]
    pc.show("inbox")
    pc.show("apply", notice["notice"]["transferId"], *folder)


def trade_project(desk: PC, laptop: PC, scratch: Path) -> None:
    narrate("laptop has a project with uncommitted work, a failing test and a .env file. It sends that to desk.")
    original, copy = scratch / "words", scratch / "words-on-desk"
    original.mkdir()
    git(original, "init", "--quiet")
    (original / "README").write_text("Counts words.\n")
    git(original, "add", "README")
    git(original, "commit", "--quiet", "--no-verify", "--message", "Begin")
    (original / "words.py").write_text(PROGRAM)
    (original / ".env").write_text("TOKEN=secret\n")
    laptop.show("send-project", "desk/console", str(original), "-m", "Run the tests and fix what fails")
    laptop.ask("inbox", "--wait", "10")

    narrate("desk applies it to a new folder, and fixes the fault.")
    apply_what_came(desk, str(copy))
    run_tests(desk, copy)
    (copy / "words.py").write_text(PROGRAM.replace('split(" ")', "split()"))
    run_tests(desk, copy)
    desk.show("send-project", "laptop/console", str(copy), "-m", "Any run of spaces now parts two words")
    desk.ask("inbox", "--wait", "10")

    narrate("Meanwhile laptop has edited the same file. The fix is merged in.")
    (original / "words.py").write_text(PROGRAM.replace("Count words", "Count the words in a text"))
    apply_what_came(laptop)
    if not run_tests(laptop, original) or "in a text" not in (original / "words.py").read_text():
        sys.exit("The merge went wrong.")
    narrate("laptop has both the fix and its own edit.")


def trade_messages(desk: PC, laptop: PC) -> None:
    narrate("A message goes one way, and its reply comes back in the same conversation.")
    laptop.show("send", "desk/console", "Could you send me your copy of Twisted?")
    (question,) = desk.ask("inbox", "--peek", "--wait", "10")["messages"]
    desk.show("inbox")
    desk.show("send", "laptop/console", "On its way.", "--reply-to", question["id"])
    laptop.show("inbox", "--wait", "10")


def send_folder(desk: PC, laptop: PC) -> None:
    narrate("desk sends Twisted's source, without the compiled files.")
    source = Path(importlib.util.find_spec("twisted").origin).resolve().parent
    desk.show("send-files", "laptop/console", str(source), "--exclude", "__pycache__")
    laptop.show("inbox", "--wait", "10")
    copy = Path(laptop.ask("transfers")["transfers"][0]["inbox"]) / source.name
    names = [path.relative_to(source) for path in source.rglob("*") if path.is_file()]
    names = [name for name in names if "__pycache__" not in name.parts]
    _, different, missing = filecmp.cmpfiles(source, copy, names, shallow=False)
    if different or missing:
        sys.exit(f"These did not arrive intact: {different + missing}")
    narrate(f"All {len(names):,} files match, byte for byte.")


def main() -> None:
    with ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="demo-")))
        desk, laptop = PC(scratch, "desk"), PC(scratch, "laptop")
        narrate("Two brokers start, each in a home of its own, listening on loopback only.")
        for pc in (desk, laptop):
            pc.show("configure", "--enable", "--name", pc.name, "--port", "0")
            cleanup.callback(pc.ask, "stop")
            pc.show("start")
        pair(desk, laptop)
        trade_project(desk, laptop, scratch)
        trade_messages(desk, laptop)
        send_folder(desk, laptop)
    print(
        "Both brokers have stopped and their homes are gone. To pair two real PCs, run `agent-bridge connect` on each."
    )


if __name__ == "__main__":
    main()
