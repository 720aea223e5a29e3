"""What goes, and what a new folder gets."""

import os
import shutil
import sys

from agentbridge.errors import BridgeError
from tests.projects.support import POEM, Folder, ProjectCase
from tests.support.means import require, windows_lacks, wine_lacks

KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\n" + "A" * 70 + "\n-----END OPENSSH PRIVATE KEY-----\n"


class NewFolderTests(ProjectCase):
    def test_git_shows_the_same_on_both_sides(self):
        here = self.repository(**{"old.txt": "moved\n", "gone.txt": "x\n"})
        here.git("switch", "-qc", "topic/parser")
        here.write({"logo.png": bytes(range(256)), "naïve file.txt": "ü\n"}).commit()
        here.git("mv", "old.txt", "new.txt")
        here.edit(3, "uncommitted").write({"gone.txt": None, "notes/untracked.md": "hello\n", "main.o": "built"})
        self.carry(here, self.there)
        self.assertEqual(self.there.view()[1:], here.view()[1:])
        self.assertEqual(self.there.git("branch"), "* topic/parser\n")
        self.assertEqual(self.there.files(), here.write({"main.o": None}).files())
        self.assertEqual(self.there.git("fsck", "--no-dangling"), "")

    def test_links_and_executable_bits_travel(self):
        windows_lacks("executable bits")
        here = self.repository(**{"run.sh": "true\n"})
        (here.path / "run.sh").chmod(0o755)
        (here.path / "link").symlink_to("src/main.c")
        self.carry(here, self.there)
        self.assert_alike()
        self.assertTrue(os.access(self.there.path / "run.sh", os.X_OK))
        self.assertEqual(self.there.view(), here.view())

    def test_many_long_and_odd_names(self):
        windows_lacks("such names")
        names = [f".claude/{'𝄞' * 60}/{number}{'𝄞' * 60}" for number in range(250)]
        odd = ["-rf", "a\nb", "*", ":(top)x", "tab\t", " ", os.fsdecode(b"\xff") if sys.platform == "linux" else "é"]
        self.carry(self.repository().write(dict.fromkeys([*names, *odd], "1")), self.there)
        self.carry(self.there.write(dict.fromkeys(odd, "2")), self.here)
        self.assert_alike()

    def test_a_long_history_is_cut_where_the_log_does_not_show_it(self):
        here = self.repository()
        commit = "commit refs/heads/{}\ncommitter T <t@example.org> {} +0000\ndata 0\n{}\n"
        script = commit.format("side", 2_000_000_000, f"from {here.head()}\n")
        script += commit.format("main", 2_000_000_001, f"from {here.head()}\n")
        script += "".join(commit.format("main", 2_000_000_002 + n, "") for n in range(90))
        script += commit.format("main", 2_000_000_100, "merge refs/heads/side\n")
        here.git("fast-import", "--quiet", stdin=script)
        self.carry(here, self.there)
        self.assertEqual(self.there.view(), here.view())
        self.assertLess(int(self.there.git("rev-list", "--count", "HEAD")), 60)
        self.there.git("gc", "-q")

    def test_sending_changes_nothing_in_the_repository_and_takes_only_the_branch(self):
        here = self.repository()
        here.git("switch", "-qc", "other")
        hidden = [here.write({"other.txt": "other branch"}).commit().git("rev-parse", "HEAD:other.txt")]
        here.git("switch", "-q", "main")
        here.edit(0, "stashed").git("stash", "-q")
        hidden.append(here.git("rev-parse", "stash:poem.txt"))
        here.write({".git/hooks/post-checkout": "exit 1", "new.txt": "new"}).git("config", "user.name", "Private")
        before = Folder(here.path / ".git", None).files()
        self.carry(here, self.there)
        self.assertEqual(Folder(here.path / ".git", None).files(), before)
        objects = self.there.git("cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
        self.assertEqual([each for each in hidden if each in objects], [])
        self.assertFalse((self.there.path / ".git/hooks/post-checkout").exists())
        self.assertNotIn("Private", self.there.read(".git/config"))

    def test_a_plain_folder_gains_no_repository(self):
        here = self.here.write({"poem.txt": POEM, ".gitignore": "*.o\n", "a.o": "built"})
        self.carry(here, self.there)
        self.carry(self.there.edit(1, "from desk"), here.edit(20, "from laptop"))
        self.carry(here, self.there)
        self.assertEqual(sorted(os.listdir(self.there.path)), [".gitignore", "poem.txt"])
        self.assertEqual(sorted(os.listdir(here.path)), [".gitignore", "a.o", "poem.txt"])
        self.assertEqual(
            self.there.read("poem.txt"), POEM.replace("line 1\n", "from desk\n").replace("line 20", "from laptop")
        )

    def test_a_folder_that_was_emptied_gets_everything_again(self):
        self.carry(self.here.write({"old": "1"}), self.there)
        self.carry(self.here.write({"new": "2"}), self.there.write({"old": None}))
        self.assert_alike()

    def test_a_repository_without_a_commit(self):
        self.here.git("init", "-qb", "trunk")
        self.here.write({"staged.txt": "1\n", "loose.txt": "2\n"}).git("add", "staged.txt")
        self.carry(self.here, self.there)
        self.assertEqual(self.there.git("status", "-sb"), self.here.git("status", "-sb"))
        self.carry(self.here.commit(), self.there)
        self.assertEqual(self.there.view(), self.here.view())

    def test_a_linked_worktree_with_a_detached_head(self):
        linked = Folder(self.folder / "linked", self.laptop)
        self.repository().write({".git/info/exclude": "private\n"}).git(
            "worktree", "add", "-q", "--detach", linked.path
        )
        self.carry(linked.edit(2, "linked").write({"private": "x"}), self.there)
        self.assertEqual(self.there.view(), linked.view())
        self.assertEqual(self.carry(self.there.edit(9, "back"), linked)["changed"], ["poem.txt"])
        self.assertEqual(self.here.read("poem.txt"), POEM)

    def test_a_subfolder_goes_alone_under_the_rules_above_it(self):
        inner = Folder(self.repository().path / "src", self.laptop).write({"main.o": "built"})
        self.carry(inner, self.there)
        self.assertEqual(os.listdir(self.there.path), ["main.c"])
        self.carry(self.there.write({"main.c": "int main(void);\n"}), inner)
        self.assertEqual(self.here.git("status", "-s"), " M src/main.c\n")

    def test_a_folder_that_its_repository_ignores_is_a_plain_one(self):
        self.repository(**{".gitignore": "/scratch\n"})
        self.carry(Folder(self.here.path / "scratch", self.laptop).write({"a": "1"}), self.there)
        self.assertEqual(self.there.files(), {"a": b"1"})

    def test_a_peer_on_this_pc(self):
        other = Folder(self.folder / "second", self.laptop)
        self.carry(self.repository(), other)
        self.carry(other.edit(4, "second"), self.here)
        self.assertEqual(self.here.files(), other.files())

    def test_sha256(self):
        self.here.git("init", "-q", "--object-format=sha256")
        self.carry(self.here.write({"poem.txt": POEM}).commit(), self.there)
        self.carry(self.here.edit(1, "laptop").commit(), self.there.edit(20, "desk"))
        self.assertEqual(self.there.head(), self.here.head())

    def test_a_sparse_checkout_sends_what_it_does_not_show(self):
        self.repository(**{"docs/a.md": "a\n"}).git("sparse-checkout", "set", "--sparse-index", "src")
        self.carry(self.here, self.there)
        self.assertEqual(self.there.git("status", "-s"), "")
        self.carry(self.there.write({"docs/a.md": "b\n"}), self.here)
        self.carry(self.here.write({"docs/a.md": "c\n"}), self.there)
        self.assertEqual(self.there.read("docs/a.md"), "c\n")

    def test_a_partial_clone_sends_the_commits_whose_files_it_has(self):
        self.repository().git("config", "uploadpack.allowFilter", "true")
        self.here.edit(1, "old").commit()
        for number in range(4):
            self.here.write({f"file{number}": "x"}).commit()
        third = Folder(self.folder / "third", self.laptop)
        self.carry(self.clone("--filter=blob:none"), third)
        self.assertEqual(third.files(), self.here.files())
        self.assertIn(third.git("rev-list", "--count", "HEAD"), ("4\n", "5\n"))

    def test_nothing_to_send_is_an_error(self):
        self.here.write({".env": "A=1"})
        self.assertIn("no files to send", str(self.assertRaises(BridgeError, self.send, self.here, self.there)))


class SecretTests(ProjectCase):
    def test_ignore_rules_that_git_cannot_read_refuse_the_send(self):
        wine_lacks("symbolic links")
        here = self.repository(rules="token\n").write({"token": "x"})
        (here.path / ".gitignore").unlink(missing_ok=True)
        (here.path / ".gitignore").symlink_to("rules")
        self.assertIn("unable to access '.gitignore'", str(self.assertRaises(BridgeError, self.send, here, self.there)))

    def test_ignore_rules_that_a_sparse_checkout_does_not_show_count_below_them(self):
        self.repository(**{"apps/.gitignore": "token\n"}).git("sparse-checkout", "set", "src")
        inner = Folder(self.here.path / "apps/new", self.laptop).write({"token": "x", "main.c": ""})
        self.carry(inner, self.there)
        self.assertEqual(list(self.there.files()), ["main.c"])

    def test_ignore_rules_that_a_partial_clone_lacks_refuse_the_send(self):
        self.repository(**{"apps/.gitignore": "token\n"}).git("config", "uploadpack.allowFilter", "true")
        clone = self.clone("--filter=blob:none", "--sparse").write({"apps/new/token": "x", "apps/new/main.c": ""})
        inner = Folder(clone.path / "apps/new", self.desk)
        self.assertIn("git sparse-checkout add", str(self.assertRaises(BridgeError, self.send, inner, self.here)))

    def test_untracked_secrets_stay_and_are_named_at_both_ends(self):
        here = self.repository(**{"tests/fixture.pem": KEY, ".gitignore": ".env\n"})
        secrets = {".env": "A=1", "api/.env.local": "B=2", "deploy": KEY, "id_ed25519": "x"}
        here.write({**secrets, ".env.example": "A=", "parse.py": "'-----BEGIN PRIVATE KEY-----'"})
        sent = self.send(here, self.there)
        applied = self.apply(sent, self.there)
        self.assertEqual(here.files().keys() - self.there.files().keys(), secrets.keys())
        self.assertEqual([entry.split()[0] for entry in sent["leftOut"]], sorted(secrets))
        self.assertEqual(applied["leftOut"], sent["leftOut"])

    def test_backups_and_variants_of_an_env_file_stay_too(self):
        secrets = [".env~", "#.env#", ".env_prod", ".env copy", ".env2", "prod.env.bak", "app.env.local", "a.env~"]
        others = [".envrc", ".environment", ".env_example", "vite.env.d.ts", "example.env"]
        self.carry(self.here.write(dict.fromkeys(secrets + others, "A=1")), self.there)
        self.assertEqual(sorted(self.there.files()), sorted(others))

    def test_a_key_that_was_staged_by_mistake_stays_once_it_is_unstaged(self):
        inner = Folder(self.repository().path / "src", self.laptop).write({"deploy": KEY})
        os.utime(inner.path / "deploy", (5, 5))
        inner.git("add", "deploy")
        self.send(inner, self.here)
        inner.git("rm", "--cached", "deploy")
        self.carry(inner, self.there)
        self.assertEqual(list(self.there.files()), ["main.c"])

    def test_a_subfolders_diff_has_nothing_from_its_history(self):
        inner = Folder(self.repository(**{"src/old": "a password\n"}).path / "src", self.laptop)
        sent = self.send(inner.write({"old": None}), self.there)
        diff = (self.desk.home / "inbox" / sent["id"] / "changes.diff").read_text()
        self.assertIn("+int main;", diff)
        self.assertNotIn("a password", diff)

    def test_an_included_file_goes_once_and_is_neither_deleted_nor_passed_on(self):
        here = self.repository(**{".gitignore": ".env\n"}).write({".env": "A=1\n", "deploy": KEY})
        self.carry(here, self.there, include=["./.env", "dep*"])
        self.carry(here.edit(1, "later"), self.there)
        self.assert_alike()
        third = Folder(self.folder / "third", self.laptop)
        self.carry(self.there, third)
        self.assertEqual(here.files().keys() - third.files().keys(), {".env", "deploy"})
        self.assertEqual(self.carry(self.there.write({".env": "mine\n"}), here)["changed"], [])
        self.there.write({".env": "A=1\n"})
        self.assertEqual(self.carry(here.write({".env": "A=2\n"}), self.there, include=[".env"])["changed"], [".env"])

    def test_a_pattern_that_matches_nothing_is_an_error(self):
        for pattern in (".evn", "../../gitconfig", ".git/config"):
            error = self.assertRaises(BridgeError, self.send, self.repository(), self.there, include=[pattern])
            self.assertIn("No file", str(error))

    def test_a_file_that_becomes_ignored_stops_travelling_and_is_not_deleted(self):
        here = self.repository().write({"notes.txt": "first\n"})
        self.carry(here, self.there)
        self.carry(here.write({".git/info/exclude": "notes.txt\n", "notes.txt": "private\n"}), self.there)
        self.carry(self.there, here)
        self.assertEqual([here.read("notes.txt"), self.there.read("notes.txt")], ["private\n", "first\n"])

    def test_changes_that_git_is_told_to_overlook_stay(self):
        self.repository().git("update-index", "--assume-unchanged", "poem.txt")
        self.carry(self.here.edit(0, "my password"), self.there)
        self.assertEqual(self.there.read("poem.txt"), POEM)
        self.carry(self.there.edit(20, "desk"), self.here)
        self.assertEqual(self.carry(self.here, self.there)["changed"], [])
        self.assertEqual(self.here.read("poem.txt"), self.there.read("poem.txt").replace("line 0", "my password"))


class NestingTests(ProjectCase):
    def with_submodule(self):
        wine_lacks("a shell for git")
        library = Folder(self.folder / "library", None)
        library.git("init", "-q")
        library.write({"lib.c": POEM, ".gitignore": "*.a\n"}).commit()
        self.repository().git("-c", "protocol.file.allow=always", "submodule", "add", library.path, "vendor/lib")
        return self.here.commit()

    def test_submodules_and_nested_repositories_arrive_as_files(self):
        here = self.with_submodule().write({"vendor/lib/lib.a": "built"})
        Folder(here.path / "nested", None).write({"inner.txt": "1"}).git("init", "-q")
        self.carry(here, self.there)
        self.assertEqual(here.files().keys() - self.there.files().keys(), {"vendor/lib/lib.a"})
        self.assertEqual(self.there.view(), here.view())
        applied = self.carry(self.there.edit(1, "fixed", "vendor/lib/lib.c"), here)
        self.assertEqual(applied["changed"], ["vendor/lib/lib.c"])

    def test_an_edit_in_a_submodule_merges_into_a_clone_that_has_it(self):
        here = self.with_submodule()
        self.there.git("-c", "protocol.file.allow=always", "clone", "-q", "--recurse-submodules", here.path, ".")
        self.carry(here.edit(1, "laptop", "vendor/lib/lib.c"), self.there.edit(20, "desk", "vendor/lib/lib.c"))
        self.assertRegex(self.there.read("vendor/lib/lib.c"), "(?s)laptop.*desk")

    def test_a_submodule_that_is_not_checked_out_is_named_and_deletes_nothing(self):
        here = self.with_submodule()
        applied = self.carry(self.clone(), here)
        self.assertEqual(applied["changed"], [])
        self.assertEqual(applied["leftOut"], ["vendor/lib (a submodule that is not checked out)"])
        third = Folder(self.folder / "third", self.laptop)
        self.carry(self.there, third)
        self.assertEqual(third.git("status", "-s"), "")

    def test_lfs_files_arrive_whole(self):
        wine_lacks("a shell for git")
        require(shutil.which("git-lfs"), "git-lfs")
        self.here.git("lfs", "install", "--skip-repo")
        here = self.repository(**{".gitattributes": "*.bin filter=lfs -text\n", "a.bin": b"\0one", "b.bin": b"\0b"})
        self.clone()
        self.assertEqual(self.carry(here.write({"a.bin": b"\0two"}), self.there)["changed"], ["a.bin"])
        third = Folder(self.folder / "third", self.desk)
        self.carry(here, third)
        self.assertEqual(third.files(), here.files())
        self.assertEqual(third.view(), here.view())
