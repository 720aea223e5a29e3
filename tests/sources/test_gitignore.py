"""With --gitignore, what goes is what the caller's own git lists."""

import os
import random
import shutil

from agentbridge.system import git
from tests.sources.support import ScanCase
from tests.support.means import require, wine_lacks


class GitignoreTests(ScanCase):
    def setUp(self):
        require(shutil.which("git"), "git")
        super().setUp()
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "GIT_"))}
        self.set(HOME=self.root / "account", GIT_CONFIG_NOSYSTEM=1)

    def set(self, **variables):
        """In the caller's environment only, as the broker has its own."""
        self.environment |= {name: str(value) for name, value in variables.items()}
        self.git_settings = git.settings(self.environment)

    def git(self, folder, *arguments):
        identity = ["-c", "user.name=A", "-c", "user.email=a@example.org"]
        options = {"cwd": self.root / folder, "environment": {"GIT_ALLOW_PROTOCOL": "file"}}
        return git.Git(self.environment).output(*identity, *arguments, **options).decode()

    def commit(self, folder, *forced):
        for command in ["init"], ["add", "."], ["add", "--force", "--", *forced], ["commit", "-m", "first"]:
            self.git(folder, *command)

    def select(self, paths, **options):
        return super().select(paths, gitignore=True, **options)

    def test_the_callers_own_ignore_file_counts_wherever_it_is(self):
        self.make("repo/a", "repo/.envrc", "plain/a", "plain/.envrc")
        self.git("repo", "init")
        rules = self.root / "rules"
        config = f"[core]\nexcludesFile = {rules.as_posix()}".encode()
        self.make(
            **{"rules": b".envrc", "config": config, "x/git/ignore": b".envrc", "h/.config/git/ignore": b".envrc"}
        )
        plain = dict(self.environment)
        for variables in [
            {"HOME": self.root / "h"},
            {"XDG_CONFIG_HOME": self.root / "x"},
            {"GIT_CONFIG_GLOBAL": self.root / "config"},
            {"GIT_CONFIG_COUNT": 2, "GIT_CONFIG_KEY_1": "core.excludesFile", "GIT_CONFIG_VALUE_1": rules},
        ]:
            self.environment = dict(plain)
            self.set(**variables, GIT_CONFIG_KEY_0="http.extraHeader", GIT_CONFIG_VALUE_0="hunter2")
            self.assertEqual(self.walk("repo") + self.walk("plain"), ["repo/a", "plain/a"], variables)
            self.assertNotIn("hunter2", str(self.git_settings))
        self.assertEqual(sorted(os.listdir(self.root / "plain")), [".envrc", "a"])

    def test_a_linked_worktree_has_the_excludes_of_its_repository(self):
        self.make("repo/a")
        self.commit("repo")
        self.git("repo", "worktree", "add", "../tree")
        self.make("tree/deploy.key", **{"repo/.git/info/exclude": b"*.key"})
        self.assertEqual(self.walk("tree"), ["tree/a"])
        self.assertEqual(self.skipped, ["by --gitignore: tree/.git, tree/deploy.key"])

    def test_an_ignored_path_stays_though_the_shell_named_it(self):
        self.make("app/a", "app/key.pem", "app/out/b", "app/src/c.pem", "app/src/[d]")
        self.make(**{"app/.gitignore": b"*.pem\n/out\n"})
        for _in_a_repository in False, True:
            self.assertEqual(self.walk("a", "key.pem", "out", "src", cwd="app"), ["a", "src/[d]"])
            self.assertEqual(self.skipped, ["by --gitignore: key.pem, out, src/c.pem"])
            self.assertEqual(self.walk("app/src"), ["src/[d]"])
            self.assertEqual(self.walk("app/src/[d]"), ["[d]"])
            for path in "app/key.pem", "app/out", "app/out/b":
                self.assertIn("No file is left to send. Left out: by --gitignore: ", self.refusal(path))
            self.git("app", "init")

    def test_a_tracked_file_goes_though_a_rule_matches_it(self):
        self.make("repo/gen/kept", "repo/gen/other", "repo/deleted", **{"repo/.gitignore": b"gen/"})
        self.commit("repo", "gen/kept")
        (self.root / "repo/deleted").unlink()
        self.assertEqual(self.walk("repo"), ["repo/.gitignore", "repo/gen/kept"])
        self.assertEqual(self.walk("repo/gen"), ["gen/kept"])
        self.assertEqual(self.walk("repo", exclude=["kept"]), ["repo/.gitignore"])

    def test_a_nested_repository_and_a_submodule_have_their_own_rules(self):
        self.make("top/repo/lib/a.log", "top/repo/b", "top/repo/deep/clone/c.log", **{"top/repo/.gitignore": b"*.log"})
        for nested in "top/repo/lib", "top/repo/deep/clone":
            self.commit(nested)
            self.make(f"{nested}/key", **{f"{nested}/.git/info/exclude": b"key"})
        self.git("top/repo", "init")
        self.git("top/repo", "add", "lib")
        inside = [".gitignore", "b", "deep/clone/c.log", "lib/a.log"]
        self.assertEqual(self.walk(".gitignore", "b", "deep", "lib", cwd="top/repo"), inside)
        self.assertEqual(self.walk("top/repo"), [f"repo/{path}" for path in inside])
        self.assertEqual(self.walk("top"), [f"top/repo/{path}" for path in inside])

    def test_it_agrees_with_git_however_the_paths_are_named(self):
        chance = random.Random(1)
        names = ["a1", "b.py", ".env", "keep", "x y"]
        folders = ["repo", "repo/d", "repo/d/conf", "repo/conf", "repo/conf/d"]
        self.make(*(f"{folder}/{name}" for folder in folders for name in names))
        self.git("repo", "init")
        self.git("repo", "add", "conf/d/keep")
        patterns = ["*", "*/", "/*", "*.py", ".env", "conf", "conf/", "/conf", "d/**", "d/*", "d/keep", "**/keep"]
        for _ in range(15):
            for folder in folders[:2]:
                lines = [chance.choice(["", "!"]) + pattern for pattern in chance.sample(patterns, 3)]
                self.make(**{f"{folder}/.gitignore": "\n".join(lines).encode()})
            listed = set(self.git("repo", "ls-files", "-co", "--exclude-standard").splitlines())
            self.assertEqual(set(self.walk("repo")), {f"repo/{path}" for path in listed})
            self.assertEqual(set(self.walk(*os.listdir(self.root / "repo"), cwd="repo")), listed)

    def test_a_repository_cannot_name_a_program_to_run(self):
        self.make("repo/a")
        self.commit("repo")
        self.git("repo", "config", "core.fsmonitor", "echo > ran #")
        self.assertEqual(self.walk("repo"), ["repo/a"])

    def test_rules_that_a_sparse_checkout_does_not_show_count_below_them(self):
        self.make("repo/a", **{"repo/apps/.gitignore": b"key"})
        self.commit("repo")
        self.git("repo", "sparse-checkout", "set", "docs")
        self.make("repo/apps/new/key", "repo/apps/new/b")
        self.assertEqual(self.walk("repo/apps/new"), ["new/b"])
        self.assertEqual(self.walk("repo/apps/new/key", "repo/apps/new/b"), ["b"])

    def test_a_partial_clone_fetches_nothing(self):
        wine_lacks("a shell for git")
        self.make("origin/a", **{"origin/sub/.gitignore": b"key"})
        self.commit("origin")
        self.git("origin", "config", "uploadpack.allowFilter", "true")
        self.git("", "clone", "--filter=blob:none", "--sparse", (self.root / "origin").as_uri(), "clone")
        self.git("clone", "config", "remote.origin.uploadpack", "echo > ran; git-upload-pack")
        self.make("clone/sub/key")
        self.assertRegex(self.refusal("clone"), "--gitignore cannot be used.*git sparse-checkout add")
        self.assertFalse((self.root / "clone/ran").exists())

    def test_a_git_that_is_missing_or_fails_refuses_the_transfer(self):
        self.make("repo/a", "tree/a", **{"tree/.git": b"gitdir: ../moved"})
        self.assertRegex(self.refusal("tree"), "--gitignore cannot be used in .*tree. git failed")
        self.git_settings = [f"PATH={self.root}"]
        self.assertIn("needs git", self.refusal("repo"))

    def test_rules_that_git_cannot_read_refuse_the_transfer(self):
        wine_lacks("symbolic links")
        self.make("app/a", "app/key", rules=b"key")
        (self.root / "app/.gitignore").symlink_to("../rules")
        self.assertIn("unable to access '.gitignore'", self.refusal("app", skip_unsafe=True))
