"""A pack is a peer's data. These are written by hand, as no git would write them."""

import hashlib
import json
import os
import struct
import zlib
from unittest import mock

from agentbridge.errors import BridgeError
from agentbridge.projects import commands, obstacles
from agentbridge.projects.applying import apply_project
from agentbridge.projects.packs import PACK_NAME
from agentbridge.projects.store import remove
from tests.projects.support import Folder, ProjectCase
from tests.support.means import wine_lacks
from tests.support.processes import PATIENCE_SECONDS

KINDS = {"commit": 1, "tree": 2, "blob": 3}
ORIGIN = "a" * 16


class Pack:
    def __init__(self):
        self.objects = {}

    def add(self, kind, content):
        id = hashlib.sha1(b"%s %d\0%s" % (kind.encode(), len(content), content)).hexdigest()
        self.objects[id] = kind, content
        return id

    def tree(self, *entries):
        """Each entry is a mode, a name, and an id or a blob's content."""
        ids = [self.add("blob", thing) if isinstance(thing, bytes) else thing for _, _, thing in entries]
        lines = [
            f"{mode} {name}\0".encode() + bytes.fromhex(id) for (mode, name, _), id in zip(entries, ids, strict=True)
        ]
        return self.add("tree", b"".join(lines))

    def wrap(self, tree):
        nobody = "agent-bridge <> 0 +0000"
        return self.add("commit", f"tree {tree}\nauthor {nobody}\ncommitter {nobody}\n\n".encode())

    def file(self, tree, **changes):
        details = json.dumps({"commits": [], "ancestors": "", "added": [], "withheld": []}).encode()
        details = self.wrap(self.tree(("100644", "details.json", details)))
        description = {
            "format": 1,
            "project": os.urandom(8).hex(),
            "name": "app",
            "branch": None,
            "prefix": "",
            "version": {"origin": ORIGIN, "clock": {ORIGIN: 1}, "tree": tree, "head": None},
            "files": tree,
            "details": details,
            "bases": [],
            "leftOut": [],
            "needs": [],
            "commits": [self.wrap(tree), details],
            **changes,
        }
        data = b"PACK" + struct.pack(">II", 2, len(self.objects))
        for kind, content in self.objects.values():
            header, size = [KINDS[kind] << 4 | len(content) & 15], len(content) >> 4
            while size:
                header[-1] |= 128
                header.append(size & 127)
                size >>= 7
            data += bytes(header) + zlib.compress(content)
        return json.dumps(description).encode() + b"\n" + data + hashlib.sha1(data).digest()


def pack_of(*entries, **changes):
    """An entry whose last part is a list is a folder."""
    pack = Pack()

    def build(entries):
        return pack.tree(
            *((mode, name, build(thing) if isinstance(thing, list) else thing) for mode, name, thing in entries)
        )

    return pack.file(build(entries), **changes)


PLAIN = ("100644", "plain", b"text")


class BadPackTests(ProjectCase):
    def deliver(self, content, name=PACK_NAME):
        source = Folder(self.folder / "outgoing", None).write({name: content}).path / name
        client = self.client(self.laptop)
        return client.transfer(client.send_files("desk/console", source)["id"], wait=PATIENCE_SECONDS)

    def refusal_of(self, content):
        error = self.assertRaises(BridgeError, self.apply, self.deliver(content), self.there)
        self.assertFalse(self.there.path.parent.exists())
        return str(error)

    def test_a_sound_one_is_taken(self):
        self.apply(self.deliver(pack_of(PLAIN)), self.there)
        self.assertEqual(self.there.files(), {"plain": b"text"})

    def test_names_that_lead_out_or_into_git(self):
        hooks = [("40000", "hooks", [("100755", "post-checkout", b"exit 1")])]
        for name in ("..", ".", ".git", ".GIT", "git~1", ".git ", ".g\u200cit", "a/../..", "a\\.git"):
            self.assertIn("git refuses", self.refusal_of(pack_of(("40000", name, hooks))), name)

    def test_a_link_and_a_folder_of_one_name(self):
        self.assertIn("git refuses", self.refusal_of(pack_of(("120000", "a", b".."), ("40000", "a", [PLAIN]))))

    def test_nothing_is_written_through_a_link(self):
        wine_lacks("symbolic links")
        outside = Folder(self.folder / "outside", None).write({"kept": "kept"})
        self.carry(self.repository(), self.there)
        (self.there.write({".git/info/exclude": "cache\n"}).path / "cache").symlink_to(outside.path)
        applied = self.apply(self.send(self.here.write({"cache/kept": "theirs"}), self.there), self.there, merge=True)
        self.assertEqual((applied["conflicts"], outside.files()), (["cache/kept"], {"kept": b"kept"}))

    def test_damage(self):
        sound = pack_of(PLAIN)
        for content in (b"", b"[]\n", b"[" * 100_000, sound[:-30], sound[:-40] + b"x" + sound[-39:]):
            self.assertIn("cannot be used", self.refusal_of(content))

    def test_descriptions_that_are_wrong(self):
        wrong = {"project": "../x", "files": "--help", "branch": "../../HEAD", "prefix": "../", "details": "0" * 40}
        for field, value in [*wrong.items(), ("files", "1" * 40), ("version", None)]:
            self.assertIn("cannot be used", self.refusal_of(pack_of(PLAIN, **{field: value})), field)
        self.assertIn("Upgrade", self.refusal_of(pack_of(PLAIN, format=2)))

    def test_objects_that_are_missing_or_no_files(self):
        for mode in ("100644", "160000"):
            self.assertIn("cannot be used", self.refusal_of(pack_of((mode, "a", "1" * 40))))

    def test_a_few_objects_that_spell_out_countless_folders(self):
        self.enterContext(mock.patch.object(commands, "_MOST_OUTPUT", 100_000))
        pack = Pack()
        tree = pack.tree()
        for _ in range(12):
            tree = pack.tree(*(("40000", str(number), tree) for number in range(10)))
        self.assertIn("too many files", self.refusal_of(pack.file(tree)))

    def test_more_than_the_disk_holds(self):
        self.enterContext(mock.patch.object(obstacles, "_SPARE_BYTES", 1 << 60))
        self.assertIn("Make room", self.refusal_of(pack_of(PLAIN)))

    def test_names_that_the_disk_cannot_hold(self):
        self.assertIn("cannot hold", self.refusal_of(pack_of(("100644", "a" * 300, b""), PLAIN)))

    def test_names_that_differ_only_in_case_are_written_both_or_not_at_all(self):
        content = pack_of(("100644", "README", b"1"), ("100644", "readme", b"2"))
        if (self.folder / "GITCONFIG").exists():
            self.assertIn("README, readme", self.refusal_of(content))
        else:
            self.apply(self.deliver(content), self.there)
            self.assertEqual(self.there.files(), {"README": b"1", "readme": b"2"})

    def test_a_folder_made_to_look_like_a_repository_runs_nothing(self):
        ran = self.folder / "ran"
        settings = f'[core]\nbare = false\nworktree = .\n[filter "x"]\nclean = touch {ran.as_posix()}\n'
        files = {"HEAD": "ref: refs/heads/x\n", "config": settings, "objects/a": "", "refs/a": ""}
        self.carry(self.here.write({**files, ".gitattributes": "* filter=x\n"}), self.there)
        self.carry(self.there.write({"new": "new"}), self.here)
        self.assert_alike()
        self.assertFalse(ran.exists())

    def test_the_senders_name_for_the_folder_is_made_harmless(self):
        for name, folder in (("../.claude", "_.claude"), (".git", "git"), ("", "project")):
            sent = self.deliver(pack_of(PLAIN, name=name))
            self.assertEqual(
                apply_project(self.client(self.desk), sent["id"], cwd=self.folder)["folder"], str(self.folder / folder)
            )
            remove(self.folder / folder)

    def test_the_default_folder_is_never_among_the_hooks(self):
        hooks = Folder(self.repository().path / ".git/hooks", self.desk).write({"plain": "text"})
        before, client = hooks.files(), self.client(self.desk)
        entries = (PLAIN, ("100755", "post-checkout", b"true"))
        apply_project(client, self.deliver(pack_of(*entries, prefix=".git/hooks/"))["id"], cwd=self.here.path)
        self.assertEqual(hooks.files(), before)
        remove(self.here.path / "app")
        self.assertRaises(BridgeError, apply_project, client, self.deliver(pack_of(*entries))["id"], cwd=hooks.path)
        self.assertEqual(hooks.files(), before)

    def test_the_default_folder_is_never_behind_a_link(self):
        wine_lacks("symbolic links")
        self.there.write({"plain": "text"})
        (self.folder / "app").symlink_to(self.there.path)
        sent = self.deliver(pack_of(PLAIN, ("100644", "planted", b"")))
        error = self.assertRaises(BridgeError, apply_project, self.client(self.desk), sent["id"], cwd=self.folder)
        self.assertIn("is a link", str(error))
        self.assertEqual(self.there.files(), {"plain": b"text"})

    def test_plain_files_are_not_a_project(self):
        error = self.assertRaises(BridgeError, self.apply, self.deliver(b"text", "notes.txt"), self.there)
        self.assertIn("plain files", str(error))
