"""Which manifests could be published on every system."""

from twisted.trial.unittest import SynchronousTestCase

from agentbridge.errors import Refusal
from agentbridge.wire import refusals
from agentbridge.wire.manifest import FOLDER, STREAM_BOUNDS, Manifest


def check(*paths):
    """A trailing slash marks a folder."""
    sizes = [FOLDER if path.endswith("/") else 1 for path in paths]
    Manifest([path.removesuffix("/") for path in paths], sizes).check(STREAM_BOUNDS)


def nested(depth, name="d"):
    return [f"{name}/" * level for level in range(1, depth + 1)]


class ManifestTests(SynchronousTestCase):
    def test_sound_manifests(self):
        for paths in [["a/b", "a/"], [".git/", "console", "COM0", "a\x7fb", " a"], ["é" * 127], nested(16)]:
            self.assertIsNone(check(*paths))

    def test_unsafe_paths(self):
        names = [
            "..",
            ".",
            "/a",
            "a\\b",
            "a:b",
            "a?",
            "a\n",
            "a.",
            "a ",
            "nul",
            "Con.txt",
            "con .txt",
            "LPT²",
            "\ud83d",
        ]
        together = [
            ["a", "a"],
            ["Ä", "ä"],
            ["ΛΣ", "λ\u03c3"],
            ["é", "e\u0301"],
            ["a/", "A/"],
            ["é" * 128],
            nested(17),
            nested(5, "n" * 250),
        ]
        for paths in [[name] for name in names] + together:
            self.assertEqual(str(self.assertRaises(Refusal, check, *paths)), refusals.UNSAFE_PATH, paths)

    def test_each_parent_is_listed_as_a_folder_in_the_same_spelling(self):
        for paths in [["a/b"], ["a", "a/b"], ["a/", "A/b"], ["a/", "a//b"]]:
            self.assertEqual(str(self.assertRaises(Refusal, check, *paths)), refusals.MISSING_PARENT, paths)
