"""What a selection of real source trees comes to."""

import os
import random
import shutil
import subprocess

from twisted.trial.unittest import SynchronousTestCase

from agentbridge.errors import InvalidInput
from agentbridge.home import Home
from agentbridge.transfer.faults import Fault
from agentbridge.transfer.sources.scan import scan
from agentbridge.transfer.sources.selection import Selection
from agentbridge.wire.manifest import FOLDER
from tests.support.means import require
from tests.support.processes import scratch_folder
from tests.transfer.support import write_tree


class SurveyTests(SynchronousTestCase):
    def setUp(self):
        self.root = scratch_folder(self)

    def make(self, *paths, **contents):
        write_tree(self.root, dict.fromkeys(paths, b"x") | contents)

    def walk(self, *paths, cwd="", exclude=(), gitignore=False, skip_unsafe=False, most=1000):
        selection = Selection.of(list(paths), str(self.root / cwd), list(exclude), gitignore, skip_unsafe)
        found, self.skipped = scan(selection, Home(self.root / "home"), most, lambda: True)
        return [path for path, size in zip(found.manifest.paths, found.manifest.sizes, strict=True) if size != FOLDER]

    def refusal(self, *paths, **options):
        return self.assertRaises(Fault, self.walk, *paths, **options).local

    def test_each_way_of_writing_a_folder_names_it_the_same(self):
        self.make("app/b", "app/a/c")
        for path, cwd in [("app", ""), ("app/", ""), (".", "app"), ("..", "app/a"), (f"{self.root}/app/.", "app")]:
            self.assertEqual(self.walk(path, cwd=cwd), ["app/a/c", "app/b"])
        self.assertEqual(self.walk("app", "./app"), ["app/a/c", "app/b"])

    def test_excludes(self):
        self.make("app/a.py", "app/a.pyc", "app/build/x", "app/src/build/y", "app/#a#", "app/app/build")
        for patterns, left_out in [
            (["*.pyc"], {"app/a.pyc"}),
            (["build/"], {"app/build/x", "app/src/build/y"}),
            ([" ./src/build/ "], {"app/src/build/y"}),
            (["/build"], {"app/build/x"}),
            (["app/build"], {"app/build/x"}),
            ([f"{self.root}/app/src/"], {"app/src/build/y"}),
            (["#*#", "app"], {"app/#a#", "app/app/build"}),
            (["x", "b*", "!build"], {"app/build/x"}),
            (["a.*", "!a.py"], {"app/a.pyc"}),
        ]:
            self.assertEqual(set(self.walk("app")) - set(self.walk("app", exclude=patterns)), left_out, patterns)
        self.assertEqual(self.walk("a.py", "a.pyc", cwd="app", exclude=["*.pyc"]), ["a.py"])
        self.assertIn("Nothing is left", self.refusal("app", exclude=["./app"]))
        self.assertEqual(self.walk("a.py", "build", cwd="app", exclude=["build"]), ["a.py"])
        self.assertEqual(self.walk("app/src", exclude=["app/src/build/y"]), [])
        for pattern in "!", "/", "[z-a]":
            self.assertRaises(InvalidInput, self.walk, "app", exclude=[pattern])

    def test_gitignore_agrees_with_git(self):
        require(shutil.which("git"), "git")
        chance = random.Random(1)
        names = ["a1", "b.py", ".env", "keep", "x y"]
        folders = ["repo", "repo/d", "repo/d/conf", "repo/conf", "repo/conf/d"]
        self.make(*(f"{folder}/{name}" for folder in folders for name in names))
        patterns = ["*", "*/", "/*", "**", "*.py", ".env", "conf", "conf/", "/conf", "d/**", "d/**/", "d/*", "d/keep"]
        patterns += ["**/keep", "d/**/a1", "a[[:digit:]]", "[z-a]", "[!a]*", "keep  ", "x\\ y", "#keep", "*/conf/"]
        git = ["git", "-c", "core.excludesFile=", "-C", self.root / "repo"]
        subprocess.run([*git, "init", "--quiet"], check=True)
        for _ in range(150):
            rules = {
                f"{folder}/.gitignore": "\n".join(
                    chance.choice(["", "!"]) + p for p in chance.sample(patterns, 3)
                ).encode()
                for folder in folders[:2]
            }
            self.make(**rules)
            listed = subprocess.check_output([*git, "ls-files", "-z", "--others", "--exclude-standard"], text=True)
            expected = {f"repo/{path}" for path in listed.split("\0") if path}
            self.assertEqual(set(self.walk("repo", gitignore=True)), expected, rules)

    def test_an_unreadable_file_is_found_before_any_byte_moves(self):
        self.make("app/open", "app/shut")
        # The tests may run as root, who can read anything.
        self.patch(os, "access", lambda name, *_, **__: name != "shut")
        self.assertIn("app/shut cannot be read", self.refusal("app"))
        self.assertEqual(self.walk("app", skip_unsafe=True), ["app/open"])

    def test_nested_gitignore_files_and_those_above(self):
        self.make(
            "repo/.git/config", "repo/a.log", "repo/src/b.log", "repo/src/keep.log", "repo/src/gen/c", "repo/gen/d"
        )
        rules = {"repo/.gitignore": "\ufeff*.log\r\n!\r\n/src/gen/\r\n".encode(), "repo/src/.gitignore": b"!keep.log\n"}
        self.make(**rules)
        (self.root / "repo/link.log").symlink_to("a.log")
        inside = ["src/.gitignore", "src/keep.log"]
        everything = ["repo/.gitignore", "repo/gen/d", *(f"repo/{path}" for path in inside)]
        self.assertEqual(self.walk("repo", gitignore=True), everything)
        self.assertEqual(self.walk("repo/src", gitignore=True), inside)

    def test_an_unsafe_entry_is_named_with_the_option_that_leaves_it_out(self):
        self.make("app/Fine")
        makers = {
            "link": lambda path: os.symlink("Fine", path),
            "pipe": os.mkfifo,
            **dict.fromkeys(["a:b", "NUL.txt", "dot.", "fine", os.fsdecode(b"caf\xe9")], lambda path: path.touch()),
        }
        for name, make in makers.items():
            make(self.root / "app" / name)
            shown = ascii(f"app/{name}")[1:-1]
            self.assertRegex(self.refusal("app").replace("\\", "/"), f"{shown.replace(chr(92), '/')} .*--skip-unsafe")
            self.assertEqual(self.walk("app", skip_unsafe=True), ["app/Fine"])
            self.assertEqual([line.split()[0] for line in self.skipped], [shown])
            (self.root / "app" / name).unlink()

    def test_a_path_through_a_link_is_refused_with_the_real_one(self):
        self.make("real/inner/file", "real/other", "other")
        (self.root / "door").symlink_to("real/inner")
        for path, real in [("door/file", "real/inner/file"), ("door", "real/inner"), ("door/../other", "real/other")]:
            self.assertIn(f"real path: {self.root / real}", self.refusal(path))

    def test_other_refusals_say_what_to_do(self):
        self.make("one/same", "two/SAME", "home/network/transfers/state")
        self.assertIn("Check the path", self.refusal("absent"))
        self.assertIn("would arrive under one name", self.refusal("one/same", "two/SAME"))
        self.assertIn("over the limit of 3", self.refusal("one", "two", most=3))
        self.assertIn("private files", self.refusal("home/network/transfers/state", skip_unsafe=True))
