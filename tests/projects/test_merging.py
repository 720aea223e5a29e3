"""Applying to a folder that has the project already."""

import os

from agentbridge.errors import BridgeError, NotFound
from agentbridge.projects.applying import apply_project
from agentbridge.projects.store import remove
from tests.projects.support import POEM, Folder, ProjectCase
from tests.support.means import wine_lacks


class CheckoutTests(ProjectCase):
    """`there` was made by an apply."""

    def setUp(self):
        super().setUp()
        self.carry(self.repository().edit(0, "first"), self.there)

    def test_edits_merge_and_other_files_are_not_touched(self):
        self.there.edit(20, "desk").write({"main.o": "built", "mine.txt": "mine"})
        os.utime(self.there.path / "src/main.c", (5, 5))
        applied = self.carry(self.here.edit(0, "second"), self.there)
        self.assertEqual(applied["changed"], ["poem.txt"])
        self.assertEqual(self.there.read("poem.txt"), POEM.replace("line 0", "second").replace("line 20", "desk"))
        self.assertEqual((self.there.path / "src/main.c").stat().st_mtime, 5)
        self.assertEqual([self.there.read("main.o"), self.there.read("mine.txt")], ["built", "mine"])

    def test_a_file_that_was_deleted_here_does_not_quietly_come_back(self):
        self.carry(self.here.edit(1, "second"), self.there)
        sent = self.send(self.here.edit(1, "third"), self.there)
        self.assertEqual(self.apply(sent, self.there.write({"poem.txt": None}))["conflicts"], ["poem.txt"])

    def test_a_rename_takes_the_other_sides_edit_along(self):
        self.here.git("mv", "poem.txt", "ode.txt")
        self.carry(self.here, self.there.edit(20, "desk"))
        self.assertIn("desk", self.there.read("ode.txt"))

    def test_a_conflict_writes_nothing_until_markers_are_asked_for(self):
        sent = self.send(self.here.edit(5, "laptop").write({"new.txt": "new"}).commit(), self.there)
        before = self.there.edit(5, "desk").files(), self.there.view()
        applied = self.apply(sent, self.there)
        self.assertEqual((applied["conflicts"], applied["written"]), (["poem.txt"], False))
        self.assertEqual((self.there.files(), self.there.view()), before)
        self.assertTrue(self.apply(sent, self.there, merge=True)["written"])
        self.assertRegex(self.there.read("poem.txt"), "<<<<<<< here\ndesk\n=======\nlaptop\n>>>>>>> sent\n")
        self.carry(self.there.write({"poem.txt": "resolved\n"}), self.here)
        self.assertEqual(self.here.read("poem.txt"), "resolved\n")

    def test_ignored_files_are_never_overwritten(self):
        self.there.write(
            {".git/info/exclude": "local*\n", "local.txt": "mine", "localdir/cache": "x", "localfile": "y"}
        )
        before = self.there.files()
        sent = self.send(self.here.write({"local.txt": "theirs", "localdir": "file", "localfile/a": "z"}), self.there)
        applied = self.apply(sent, self.there, merge=True)
        self.assertEqual(applied["conflicts"], ["local.txt", "localdir", "localfile/a"])
        self.assertEqual(self.there.files(), before)

    def test_a_file_and_a_folder_change_places(self):
        remove(self.here.path / "src")
        self.carry(self.here.write({"poem.txt": None, "poem.txt/one": "1", "src": "file"}), self.there)
        self.assert_alike()

    def test_a_dry_run_changes_nothing(self):
        sent = self.send(self.here.edit(1, "x").write({".mcp.json": "{}"}).commit(), self.there)
        before = self.there.files(), self.there.view()
        applied = self.apply(sent, self.there, dry_run=True)
        self.assertEqual((applied["changed"], applied["runByTools"]), ([".mcp.json", "poem.txt"], [".mcp.json"]))
        self.assertEqual((self.there.files(), self.there.view()), before)
        new = Folder(self.folder / "new", self.desk)
        self.assertEqual(len(self.apply(sent, new, dry_run=True)["changed"]), 4)
        self.assertFalse(new.path.exists())

    def test_neither_a_repeat_nor_an_older_send_changes_anything(self):
        older = self.send(self.here.edit(1, "older").commit(), self.there)
        newer = self.send(self.here.edit(1, "newer").commit(), self.there)
        self.apply(newer, self.there)
        self.there.edit(1, "desk")
        for sent in (older, newer):
            self.assertEqual(self.apply(sent, self.there)["changed"], [])
        self.assertEqual(self.there.head(), self.here.head())

    def test_it_follows_commits_rebases_and_branch_switches(self):
        here = self.here
        for step in ("commit -qam one", "commit -q --amend -m two", "switch -qc topic HEAD~", "switch -q main"):
            here.git(*step.split())
            self.carry(here, self.there)
            self.assertEqual(self.there.view(), here.view(), step)

    def test_what_the_user_staged_stays_staged(self):
        self.there.write({"src/main.c": "staged\n"}).git("add", "src")
        self.carry(self.here.commit(), self.there.write({"src/main.c": "edited again\n"}))
        self.assertEqual(self.there.git("status", "-s"), "MM src/main.c\n")

    def test_it_stops_following_while_it_has_commits_of_its_own(self):
        own = self.there.edit(20, "desk").commit().head()
        self.carry(self.here.edit(1, "laptop").commit(), self.there)
        self.assertEqual(self.there.head(), own)
        self.carry(self.there, self.here)
        self.here.git("reset", "-q", own)
        self.carry(self.here.commit(), self.there)
        self.assertEqual(self.there.view(), self.here.view())

    def test_undo_keeps_later_edits_and_the_send_can_be_applied_again(self):
        view = self.there.view()
        sent = self.send(self.here.edit(1, "laptop").write({"new.txt": "new"}).commit(), self.there)
        self.apply(sent, self.there)
        self.there.edit(20, "later")
        self.assertEqual(self.apply(sent, self.there, undo=True)["changed"], ["new.txt", "poem.txt"])
        self.assertRaises(NotFound, self.apply, sent, self.there, undo=True)
        self.assertEqual(self.there.edit(20, "line 20", expecting="later").view(), view)
        self.assertEqual(self.carry(self.there, self.here)["changed"], [])
        self.apply(sent, self.there)
        self.assertEqual(self.there.view(), self.here.view())

    def test_an_undo_after_a_reply_is_an_edit_like_any_other(self):
        sent = self.send(self.here.edit(1, "laptop"), self.there)
        self.apply(sent, self.there)
        self.carry(self.there, self.here)
        self.apply(sent, self.there, undo=True)
        self.carry(self.there, self.here)
        self.assertNotIn("laptop", self.here.read("poem.txt"))
        self.apply(sent, self.there)
        self.assertIn("laptop", self.there.read("poem.txt"))

    def test_an_undo_that_would_lose_an_edit_is_a_conflict(self):
        sent = self.send(self.here.write({"new.txt": "new\n"}), self.there)
        self.apply(sent, self.there)
        applied = self.apply(sent, self.there.write({"new.txt": "mine\n"}), undo=True)
        self.assertEqual((applied["conflicts"], self.there.read("new.txt")), (["new.txt"], "mine\n"))

    def test_after_a_reset_the_next_send_brings_everything(self):
        self.there.git("reset", "-q", "--hard")
        self.carry(self.here.edit(20, "second"), self.there)
        self.assert_alike()

    def test_a_stash_does_not_take_back_the_senders_uncommitted_work(self):
        self.there.git("stash", "-q")
        self.there.git("checkout", "-qb", "fix")
        self.carry(self.there.edit(20, "desk").commit(), self.here)
        self.assertEqual(self.here.read("poem.txt"), POEM.replace("line 0", "first").replace("line 20", "desk"))
        self.carry(self.here.write({"new.txt": "new"}), self.there)
        self.assert_alike()
        self.there.git("stash", "-qu")
        self.assertEqual(self.carry(self.there, self.here)["changed"], [])

    def test_after_a_stash_and_an_edit_the_next_send_brings_everything(self):
        self.there.git("stash", "-q")
        self.carry(self.here.edit(10, "second"), self.there.edit(20, "desk"))
        self.assertEqual(self.there.read("poem.txt"), self.here.edit(20, "desk").read("poem.txt"))

    def test_a_fix_that_takes_back_uncommitted_work_travels_and_is_pointed_out(self):
        applied = self.carry(self.there.edit(0, "line 0"), self.here)
        self.assertEqual(self.here.read("poem.txt"), POEM)
        self.assertIn("takes back what was not committed in poem.txt", " ".join(applied["notes"]))

    def test_a_conflict_that_can_have_no_markers_is_explained(self):
        sent = self.send(self.here.write({"logo": b"\0laptop"}), self.there)
        applied = self.apply(sent, self.there.write({"logo": b"\0desk"}), merge=True)
        self.assertIn("No markers can be written in logo", " ".join(applied["notes"]))

    def test_the_senders_ignore_rules_do_not_make_ignored_files_here_travel(self):
        self.carry(self.here.write({".gitignore": None}), self.there.write({"private.o": "mine"}))
        for _ in range(2):
            sent = self.send(self.there.write({"later.o": "new"}), self.here)
            self.assertEqual(sent["leftOut"], ["private.o (ignored until an apply changed the rules)"])
        self.assertEqual(self.apply(sent, self.here)["changed"], ["later.o"])
        self.there.git("add", "private.o")
        self.assertEqual(self.carry(self.there, self.here)["changed"], ["private.o"])

    def test_it_does_not_follow_while_git_has_conflicts_to_resolve(self):
        self.there.write({"src/main.c": "one\n"}).git("stash", "-q", "--", "src")
        self.there.write({"src/main.c": "two\n"}).git("add", "src")
        self.assertRaises(AssertionError, self.there.git, "stash", "pop")
        self.carry(self.here.commit(), self.there)
        self.assertIn("UU src/main.c", self.there.git("status", "-s"))

    def test_the_default_folder(self):
        sent = self.send(self.here.edit(1, "x"), self.there)

        def default(cwd):
            cwd.mkdir(exist_ok=True)
            return apply_project(self.client(self.desk), f" {sent['id'].upper()}\n", cwd=cwd)["folder"]

        self.assertEqual(default(self.folder / "anywhere"), str(self.there.path))
        remove(self.there.path)
        clone = self.clone(into=Folder(self.folder / "clone", self.desk))
        self.assertEqual(default(clone.path / "src"), str(clone.path))
        remove(clone.path)
        self.assertEqual(default(self.folder / "anywhere"), str(self.folder / "anywhere" / "app"))

    def test_a_folder_that_was_moved_is_still_known(self):
        moved = Folder(self.there.edit(0, "desk").path.rename(self.folder / "moved"), self.desk)
        self.carry(moved, self.here)
        self.assertEqual(self.here.files(), moved.files())


class OwnCloneTests(ProjectCase):
    def test_no_branch_moves_and_nothing_is_staged_but_the_commits_are_there(self):
        self.repository()
        own = self.clone().edit(20, "desk").commit().write({"draft.txt": "draft"})
        before = own.git("log", "--all"), own.git("ls-files", "--stage")
        applied = self.carry(self.here.edit(1, "laptop").commit("from laptop").edit(10, "loose"), own)
        self.assertEqual((own.git("log", "--all"), own.git("ls-files", "--stage")), before)
        self.assertRegex(own.read("poem.txt"), "(?s)laptop.*loose.*desk")
        command = applied["notes"][-1].split("`")[1].split()[1:]
        self.assertIn("from laptop", own.git(*command))
        own.git("fsck")

    def test_a_clone_that_is_far_behind(self):
        self.repository()
        self.clone()
        commit = "commit refs/heads/main\ncommitter T <t@example.org> 2000000000 +0000\ndata 0\n"
        self.here.git("fast-import", "--quiet", stdin=f"{commit}from {self.here.head()}\n\n" + f"{commit}\n" * 80)
        self.carry(self.here.edit(1, "laptop").commit(), self.there.edit(20, "desk"))
        self.assertRegex(self.there.read("poem.txt"), "(?s)laptop.*desk")
        self.assertEqual(self.there.git("rev-parse", "--is-shallow-repository"), "false\n")

    def test_both_pull_between_sends(self):
        self.repository()
        self.carry(self.here, self.clone())
        self.here.edit(1, "pushed").commit()
        self.there.git("pull", "-q")
        self.carry(self.here.edit(1, "edited after"), self.there)
        self.assert_alike()

    def test_a_fresh_clone_in_the_same_place_is_not_taken_to_have_reverted_everything(self):
        wine_lacks("creation times")
        self.repository()
        self.carry(self.here.edit(1, "uncommitted"), self.clone())
        remove(self.there.path)
        self.assertEqual(self.carry(self.clone(), self.here)["changed"], [])

    def test_both_send_first(self):
        self.repository()
        self.clone()
        for round in range(3):
            out = self.send(self.here.edit(1, f"laptop {round}"), self.there)
            back = self.send(self.there.edit(20, f"desk {round}"), self.here)
            self.assertEqual(
                [self.apply(out, self.there)["conflicts"], self.apply(back, self.here)["conflicts"]], [[], []]
            )
            self.assert_alike()

    def test_an_unrelated_folder_is_refused(self):
        sent = self.send(self.repository(), self.there)
        self.there.write({".gitignore": "*.o\n", "poem.txt": "another\n", "src/main.c": "another\n"})
        for _ in ("plain", "repository"):
            before = self.there.files()
            self.assertIn("does not hold", str(self.assertRaises(BridgeError, self.apply, sent, self.there)))
            self.assertEqual(self.there.files(), before)
            self.there.git("init", "-q")
            self.there.commit()

    def test_files_that_any_project_has_make_no_folder_related(self):
        common = {"LICENSE": "MIT", ".gitignore": "*.o\n", "__init__.py": ""}
        sent = self.send(self.here.write({**common, "tool.py": "tool"}), self.there)
        error = self.assertRaises(BridgeError, self.apply, sent, self.there.write({**common, "other.py": "other"}))
        self.assertIn("does not hold", str(error))

    def test_the_wrong_level_of_a_clone_is_refused_with_the_right_one(self):
        self.repository()
        inner = Folder(self.clone().path / "src", self.desk)
        for source, wrong, right in ((self.here.path, inner, self.there), (self.here.path / "src", self.there, inner)):
            sent = self.send(Folder(source, self.laptop), wrong)
            self.assertIn(f"belongs in {right.path}.", str(self.assertRaises(BridgeError, self.apply, sent, wrong)))

    def test_a_send_of_a_tools_own_folder_is_pointed_out(self):
        self.repository(**{".claude/settings.json": "{}"})
        self.clone()
        sent = self.send(Folder(self.here.path / ".claude", self.laptop).write({"settings.json": "[]"}), self.there)
        applied = apply_project(self.client(self.desk), sent["id"], cwd=self.there.path)
        self.assertIn("Tools act on settings.json", sent["summary"])
        self.assertEqual(applied["runByTools"], ["settings.json"])

    def test_windows_line_endings_and_modes_make_no_changes(self):
        self.repository(**{"run.sh": "true\n"})
        self.clone("-c", "core.autocrlf=true", "-c", "core.fileMode=false")
        self.here.write({"new.sh": "true\n", "dos.bat": "one\r\ntwo\r\n"})
        for name in ("run.sh", "new.sh"):
            (self.here.path / name).chmod(0o755)
        self.carry(self.here.edit(1, "laptop"), self.there)
        self.assertIn("laptop\r\n", self.there.read("poem.txt"))
        for name in ("run.sh", "new.sh"):
            (self.there.path / name).chmod(0o644)
        self.there.git("add", "poem.txt")
        self.assertEqual(self.carry(self.there.edit(20, "desk\r"), self.here)["changed"], ["poem.txt"])
        self.assertNotIn("\r", self.here.read("poem.txt"))
