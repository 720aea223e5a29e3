"""What another PC may fetch, and that a listing shows it just that."""

import os

from agentbridge.config import NetworkSettings
from agentbridge.errors import Refusal
from agentbridge.home import Home
from agentbridge.transfer.sources import browse
from agentbridge.transfer.sources.selection import Selection
from agentbridge.wire.refusals import FETCH_FORBIDDEN
from tests.sources.support import ScanCase
from tests.support.means import windows_lacks, wine_lacks


class FetchCase(ScanCase):
    roots = ("shared",)
    private = ()

    def select(self, paths, cwd="", exclude=(), skip_unsafe=False):
        roots, private = ([str(self.root / each) for each in names] for names in (self.roots, self.private))
        settings = NetworkSettings(fetch_roots=roots, private_folders=private)
        selection = Selection.fetched(paths, str(self.root / cwd), settings, exclude, skip_unsafe)
        selection.require_within(roots)
        return selection

    def entries(self, *path, limit=1000):
        entries, after = [], None
        while True:
            page = browse.page(self.select(list(path)), Home(self.root / "home"), after, limit)
            self.assertLessEqual(len(page.entries), limit)
            entries += page.entries
            if (after := page.next) is None:
                return entries

    def listed(self, *path, **options):
        return [os.path.relpath(each.path, self.root).replace(os.sep, "/") for each in self.entries(*path, **options)]

    def told(self, path):
        """What the other PC hears, which is the same for a fetch and a listing."""
        (text,) = {str(self.assertRaises(Refusal, attempt, path)) for attempt in (self.walk, self.listed)}
        self.assertNotIn(str(self.root), text)
        return text


class GuardTests(FetchCase):
    def test_nothing_is_told_of_what_is_outside_the_roots(self):
        self.make("shared/a", "shared-not/b")
        for path in "shared-not/b", "absent", "shared/../shared-not", "*/a", "shared*", "shared/**/../..", "shared/\0":
            self.assertEqual(self.told(path), FETCH_FORBIDDEN)

    def test_a_private_folder_is_not_there_unless_a_root_lies_in_it(self):
        self.make("shared/a", "shared/client/b", "shared/client/out/c")
        self.private = ["shared/client"]
        self.assertEqual((self.walk("shared"), self.skipped), (["shared/a"], []))
        self.assertEqual(self.listed("shared/**"), ["shared/a"])
        self.assertEqual(self.listed("shared/c*/b"), [])
        for path in "shared/client", "shared/client/b", "shared/client/absent", "shared/client/*":
            self.assertEqual(self.told(path), FETCH_FORBIDDEN)
        self.roots = ["shared/client", "shared/client/out"]
        self.assertEqual(self.listed(), ["shared/client/out"])
        self.assertEqual(self.walk("shared/client/out"), ["out/c"])

    def test_the_brokers_secrets_are_neither_sent_nor_listed(self):
        self.make("home/network/keys.json", "home/agentbridge.db", "home/config.json")
        self.roots = ["home"]
        self.assertEqual(self.listed("home/**"), ["home/config.json"])
        for path in "home/network", "home/network/keys.json", "home/agentbridge.db":
            self.assertRaises(Refusal, self.walk, path)
            self.assertIn("private files", str(self.assertRaises(Refusal, self.listed, path)))

    def test_a_link_in_a_root_is_named_and_can_be_left_out(self):
        wine_lacks("symbolic links")
        self.make("shared/runs/1.pt", "outside/secret")
        (self.root / "shared/runs/last.pt").symlink_to("1.pt")
        refusal = str(self.assertRaises(Refusal, self.walk, "shared/runs"))
        self.assertRegex(refusal, "^runs/last.pt is a symbolic link.*--exclude.*--skip-unsafe")
        for options in {"skip_unsafe": True}, {"exclude": ["last.pt"]}, {"exclude": ["runs/last.pt"]}:
            self.assertEqual(self.walk("shared/runs", **options), ["runs/1.pt"])
            self.assertIn("runs/last.pt", self.skipped[0])

        (self.root / "shared/door").symlink_to(self.root / "outside")
        for path in "shared/door/secret", "shared/door/absent", "shared/door/*":
            self.assertEqual(self.told(path), "door is a symbolic link, which is never followed")
        self.assertEqual(self.listed("shared/**/secret") + self.listed("shared/*/secret"), [])
        self.assertEqual([entry.kind for entry in self.entries("shared/door")], ["link"])

    def test_the_typed_name_of_a_root_works_only_while_it_leads_there(self):
        wine_lacks("symbolic links")
        self.make("disk/shared/a", "other/shared/secret")
        (self.root / "code").symlink_to("disk")
        self.roots = ["disk/shared", "code/shared"]
        self.assertEqual(self.walk("code/shared/a") + self.walk("disk/shared"), ["a", "shared/a"])
        self.assertEqual(self.listed() + self.listed("code/shared"), ["disk/shared", "code/shared/a"])
        (self.root / "code").unlink()
        (self.root / "code").symlink_to("other")
        for path in "code/shared", "code/shared/secret", "code/shared/absent":
            self.assertEqual(self.told(path), FETCH_FORBIDDEN)


class ListingTests(FetchCase):
    def test_a_file_a_folder_and_globs(self):
        self.make("shared/a.pt", "shared/.b", "shared/runs/1/c.pt", "shared/runs/[id]/d", "shared/runs/i/e")
        os.utime(self.root / "shared/a.pt", (5, 1_700_000_000))
        (entry,) = self.entries("shared/a.pt")
        self.assertEqual((entry.kind, entry.size, entry.modified_at), ("file", 1, 1_700_000_000_000))
        for path, expected in {
            "": [".b", "a.pt", "runs"],
            "*.pt": ["a.pt"],
            "**/*.pt": ["a.pt", "runs/1/c.pt"],
            "runs/?/*": ["runs/1/c.pt", "runs/i/e"],
            "runs/[id]": ["runs/[id]/d"],
            "runs/[0-9]": ["runs/1"],
            "*.none": [],
        }.items():
            self.assertEqual(self.listed(f"shared/{path}"), [f"shared/{each}" for each in expected], path)
        self.assertIn("cannot read absent", self.told("shared/absent"))

    def test_pages_of_any_size_give_each_entry_once(self):
        self.make(*(f"shared/{folder}/{name}" for folder in ("a", "a/b", "a-b", "é") for name in ("x", "x.y", "z")))
        self.roots = ["shared", "shared/a", "gone"]
        for path in [], ["shared"], ["shared/**"], ["shared/**/z"]:
            whole = self.listed(*path)
            self.assertGreater(len(whole), 1)
            for limit, visited in (1, 100), (2, 100), (100, 1), (3, 2):
                patch = self.patch(browse, "_VISITED_FOR_A_PAGE", visited)
                self.assertEqual(self.listed(*path, limit=limit), whole)
                patch.restore()

    def test_what_cannot_be_fetched_is_marked(self):
        windows_lacks("pipes in folders, or such names")
        self.make("shared/a:b/inside", os.fsdecode(b"shared/caf\xe9"))
        os.mkfifo(self.root / "shared/pipe")
        self.assertEqual(self.listed("shared/**", limit=1), ["shared/a:b", "shared/caf?", "shared/pipe"])
        self.assertEqual({entry.kind for entry in self.entries("shared")}, {"other"})
