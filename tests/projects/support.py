"""Real brokers, real git, and folders to edit."""

import os
import shutil
import subprocess
from pathlib import Path
from unittest import mock

from agentbridge.projects.store import remove
from tests.cli.shared import PairedCase
from tests.support.means import require, wine_lacks
from tests.support.processes import PATIENCE_SECONDS

SETTINGS = "[user]\nname = Test\nemail = test@example.org\n[init]\ndefaultBranch = main\n[gc]\nauto = 0\n"
POEM = "".join(f"line {number}\n" for number in range(30))


class Folder:
    def __init__(self, path, pc):
        self.path = Path(path)
        self.pc = pc

    def git(self, *arguments, stdin=""):
        self.path.mkdir(parents=True, exist_ok=True)
        done = subprocess.run(["git", *map(str, arguments)], cwd=self.path, input=stdin.encode(), capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def write(self, files):
        """None deletes."""
        for name, content in files.items():
            path = self.path / name
            if content is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self

    def read(self, name):
        return (self.path / name).read_bytes().decode()

    def edit(self, line, text, name="poem.txt", expecting=None):
        lines = self.read(name).split("\n")
        assert expecting in (None, lines[line]), lines[line]
        lines[line] = text
        return self.write({name: "\n".join(lines)})

    def commit(self, message="work"):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self

    def head(self):
        return self.git("rev-parse", "HEAD").strip()

    def files(self):
        """The bytes of each, or where a link leads."""
        paths = [path for path in self.path.rglob("*") if ".git" not in path.relative_to(self.path).parts]
        return {
            path.relative_to(self.path).as_posix(): os.readlink(path) if path.is_symlink() else path.read_bytes()
            for path in paths
            if path.is_symlink() or path.is_file()
        }

    def view(self):
        """What git shows its user."""
        return [self.git(*command.split()) for command in ("status -sb", "diff HEAD", "log -20 --format=%H%P")]


class ProjectCase(PairedCase):
    """`self.here` is a folder on laptop and `self.there` one on desk. Neither exists yet."""

    def setUp(self):
        require(shutil.which("git"), "git")
        super().setUp()
        self.addCleanup(remove, self.folder)
        self.settings = self.folder / "gitconfig"
        self.settings.write_text(SETTINGS)
        isolated = {"GIT_CONFIG_GLOBAL": self.settings, "GIT_CONFIG_NOSYSTEM": 1, "XDG_CONFIG_HOME": self.folder}
        self.enterContext(mock.patch.dict(os.environ, {name: str(value) for name, value in isolated.items()}))
        self._clients = {}
        for pc in (self.desk, self.laptop):
            self.forget(pc)
        self.here = Folder(self.folder / "laptop" / "app", self.laptop)
        self.there = Folder(self.folder / "desk" / "app", self.desk)

    def client(self, pc):
        if pc not in self._clients:
            self._clients[pc] = pc.client()
        return self._clients[pc]

    def forget(self, pc):
        """Lose all that the PC has stored and received."""
        for folder in [pc.home / "projects", *pc.home.glob("inbox/*/project.pack")]:
            remove(folder)

    def repository(self, **files):
        self.here.git("init", "-q")
        return self.here.write({"poem.txt": POEM, ".gitignore": "*.o\n", "src/main.c": "int main;\n", **files}).commit()

    def clone(self, *options, into=None):
        wine_lacks("a shell for git")
        clone = into or self.there
        clone.git("clone", "-q", *options, self.here.path.as_uri(), ".")
        return clone

    def send(self, source, target, **options):
        """The result, once it has arrived."""
        client = self.client(source.pc)
        sent = client.send_project(f"{target.pc.name}/console", source.path, **options)
        if "status" in sent:
            sent |= client.transfer(sent["id"], wait=PATIENCE_SECONDS)
            self.assertEqual(sent["status"], "completed")
        return sent

    def apply(self, sent, target, **options):
        return self.client(target.pc).apply_project(sent["id"], target.path, **options)

    def carry(self, source, target, **options):
        applied = self.apply(self.send(source, target, **options), target)
        self.assertEqual(applied["conflicts"], [])
        return applied

    def assert_alike(self):
        self.assertEqual(self.there.files(), self.here.files())
