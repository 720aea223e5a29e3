"""What a selection of real source trees comes to."""

import errno
import os

from agentbridge.errors import InvalidInput
from agentbridge.system.cwd import DELETED
from agentbridge.transfer.sources.selection import Selection
from tests.sources.support import ScanCase
from tests.support.means import windows_lacks, wine_lacks


class NamingTests(ScanCase):
    def test_each_way_of_writing_a_folder_names_it_the_same(self):
        self.make("app/b", "app/a/c")
        for path, cwd in [("app", ""), ("app/", ""), (".", "app"), ("..", "app/a"), (f"{self.root}/app/.", "app")]:
            self.assertEqual(self.walk(path, cwd=cwd), ["app/a/c", "app/b"])
            self.assertEqual(self.select([path], cwd).paths, [str(self.root / "app")])
        self.assertEqual(self.walk("app", "./app", "app/a/.."), ["app/a/c", "app/b"])

    def test_namesakes_go_under_their_folders(self):
        self.make("v.js", "one/v.js", "one/w.js", "two/v.js", "two/x/V.js", "far/one/a", "far/b")
        for paths in [
            ["one/v.js", "two/v.js"],
            ["one/v.js", "one/w.js", "two/v.js"],
            ["v.js", "one/v.js"],
            ["one/v.js", "two/x/V.js"],
        ]:
            self.assertEqual(self.walk(*paths), paths)
            self.assertEqual(self.sources, [self.root / path for path in paths])
        self.assertEqual(self.walk("one/v.js", "two/v.js", "far/b"), ["one/v.js", "two/v.js", "b"])
        self.assertEqual(self.walk("one/v.js", "two/v.js", "far/one"), ["one/v.js", "two/v.js", "far/one/a"])
        self.assertEqual(self.walk("one/v.js", "two/v.js", "one"), ["one/v.js", "one/w.js", "two/v.js"])

    def test_names_that_no_folder_tells_apart_are_refused(self):
        windows_lacks("names that differ only in case")
        self.make("same", "SAME", "x/One/a", "x/one/b", "y/a", "y/b")
        if not (self.root / "same").samefile(self.root / "SAME"):
            self.assertIn("would arrive under one name", self.refusal("same", "SAME"))
            self.assertIn("would arrive under one name", self.refusal("x/One/a", "x/one/b", "y/a", "y/b"))

    def test_a_deleted_current_folder_leaves_absolute_paths(self):
        self.make("note")
        self.assertEqual(self.walk(self.root / "note", cwd=DELETED), ["note"])
        self.assertIn("deleted", str(self.assertRaises(InvalidInput, Selection.of, ["../etc"], DELETED, [], 0, 0)))

    def test_other_refusals_say_what_to_do(self):
        self.make("one/a", "two/b", "home/network/transfers/state")
        self.assertIn("Check the path", self.refusal("absent"))
        self.assertIn("Check the path", self.refusal("one/a/under-a-file"))
        self.assertIn("over the limit of 3", self.refusal("one", "two", most=3))
        self.assertIn("private files", self.refusal("home/network/transfers/state", skip_unsafe=True))
        self.assertIn("no name to send it under", self.refusal(self.root.anchor))


class ExcludeTests(ScanCase):
    def test_patterns(self):
        self.make("app/a.py", "app/a.pyc", "app/build/x", "app/src/build/y", "app/#a#", "app/app/build", "app/[1]")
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
            (["src/**"], {"app/src/build/y"}),
            (["**/build/[^y]"], {"app/build/x"}),
            (["?[[:digit:]]?"], {"app/[1]"}),
        ]:
            self.assertEqual(set(self.walk("app")) - set(self.walk("app", exclude=patterns)), left_out, patterns)
        self.assertEqual(self.walk("a.py", "a.pyc", cwd="app", exclude=["*.pyc"]), ["a.py"])
        self.assertEqual(self.walk("a.py", "build", cwd="app", exclude=["build"]), ["a.py"])
        self.assertEqual(self.walk("app/build", exclude=["build"]), ["build/x"])
        for pattern in "!", "/":
            self.assertRaises(InvalidInput, self.walk, "app", exclude=[pattern])

    def test_what_was_left_out_and_what_matched_nothing_are_named(self):
        self.make("app/.env", "app/node_modules/x", "app/src/a.log", "app/z.log")
        self.walk("app", exclude=["node_modules,.env", "*.log", "z.*"])
        unmatched = "--exclude matched nothing: node_modules,.env (a comma does not separate patterns)"
        self.assertEqual(self.skipped, ["by --exclude: app/z.log, app/src/a.log", unmatched])

    def test_much_that_is_left_out_takes_one_line(self):
        self.make("app/kept", *(f"app/{number:03}.o" for number in range(100)))
        self.walk("app", exclude=["*.o"])
        (line,) = self.skipped
        self.assertRegex(line, r"^by --exclude: app/000.o, .*app/011.o and 88 more$")

    def test_an_empty_result_is_a_failure_unless_the_folder_is_empty(self):
        self.make("app/src/a", empty=None)
        self.assertEqual(
            self.refusal("app", exclude=["a"]), "No file is left to send. Left out: by --exclude: app/src/a."
        )
        self.assertIn("No file is left", self.refusal("app", exclude=["./app"]))
        self.assertEqual(self.walk("empty"), [])

    def test_a_pattern_with_many_stars_ends(self):
        self.make("app/" + "a" * 100)
        self.assertEqual(len(self.walk("app", exclude=["*a" * 40 + "*b", "**/" * 40 + "b"])), 1)


class UnsafeTests(ScanCase):
    def test_an_unreadable_file_is_found_before_any_byte_moves(self):
        self.make("app/open", "app/shut")
        # The tests may run as root, who can read anything.
        self.patch(os, "access", lambda name, *_, **__: not name.endswith("shut"))
        self.assertIn("shut cannot be read", self.refusal("app"))
        self.assertEqual(self.walk("app", skip_unsafe=True), ["app/open"])

    def test_a_moment_without_descriptors_leaves_nothing_out(self):
        self.make("app/a", "app/sub/b", "home/network/keys.json")
        listdir = os.listdir
        for failing in range(4):
            calls = iter(range(4))

            def flaky(folder, calls=calls, failing=failing):
                if next(calls) == failing:
                    raise OSError(errno.EMFILE, "Too many open files")
                return listdir(folder)

            patch = self.patch(os, "listdir", flaky)
            self.assertRaises(OSError, self.walk, "app", skip_unsafe=True)
            patch.restore()

    def test_an_unsafe_entry_is_named_with_the_option_that_leaves_it_out(self):
        windows_lacks("pipes in folders, or such names")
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


class LinkTests(ScanCase):
    def setUp(self):
        wine_lacks("symbolic links")
        super().setUp()
        self.make("disk/app/file", "disk/app/inner/deep", "disk/other", "other", "elsewhere/x")
        (self.root / "code").symlink_to("disk")
        (self.root / "disk/app/door").symlink_to(self.root / "elsewhere")

    def test_a_linked_parent_outside_the_callers_folder_is_followed(self):
        self.assertEqual(self.walk(self.root / "code/app/file", "../code/other", cwd="elsewhere"), ["file", "other"])
        self.assertEqual(self.sources, [self.root / "disk/app/file", self.root / "disk/other"])
        inner = self.root / "code/app/inner"
        self.assertIn("No file is left", self.refusal(inner, cwd="elsewhere", exclude=[f"{inner}/deep"]))

    def test_the_callers_folder_may_be_named_by_a_link(self):
        self.assertIn("disk/other", self.walk(self.root / "code", cwd="disk", skip_unsafe=True))

    def test_a_link_inside_the_callers_folder_is_refused_however_it_is_reached(self):
        for path in "door/x", self.root / "code/app/door/x":
            refusal = self.refusal(path, cwd="disk/app", skip_unsafe=True)
            self.assertTrue(refusal.endswith(f"real path: {self.root / 'elsewhere/x'}"), refusal)

    def test_a_link_that_would_itself_be_sent_is_refused(self):
        for path in "../code", "../disk/app":
            self.assertRegex(self.refusal(path, cwd="elsewhere"), "is a symbolic link.*send-project.*real path")
        self.assertEqual(self.walk("other", "code", exclude=["code"]), ["other"])

    def test_a_link_leads_to_no_secret_and_a_loop_ends(self):
        self.make("home/network/transfers/state")
        (self.root / "back").symlink_to("home/network/transfers")
        (self.root / "loop").symlink_to("loop")
        self.assertIn("private files", self.refusal("../back/state", cwd="elsewhere"))
        self.assertIn("Check the path", self.refusal("../loop/x", cwd="elsewhere"))
