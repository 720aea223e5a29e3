"""The manual renders, its links and file names lead somewhere, and it keeps up with the code."""

import functools
import inspect
import re
from pathlib import Path

from docutils import core, nodes
from twisted.trial.unittest import SynchronousTestCase

from agentbridge import __version__, config, database_file
from agentbridge.client import Client
from agentbridge.transfer import record
from agentbridge.wire.schema import unstructure

PROJECT = Path(__file__).parent.parent
PAGES = [*PROJECT.glob("*.rst"), *PROJECT.glob("docs/*.rst")]


def text_of(page):
    return (PROJECT / page).read_text(encoding="utf-8")


@functools.cache
def tree_of(page):
    settings = {"halt_level": 2, "syntax_highlight": "none"}
    return core.publish_doctree(text_of(page), str(page), settings_overrides=settings)


def links_of(page):
    """Each file that `page` links to, with the section or an empty string."""
    targets = [node.get("refuri") or node.get("uri") for node in tree_of(page).findall(nodes.Element)]
    parts = [target.partition("#") for target in targets if target and "://" not in target]
    return {((page.parent / name).resolve(), section) for name, _, section in parts}


def sections_of(page):
    return {id for section in tree_of(page).findall(nodes.section) for id in section["ids"]}


class ManualTests(SynchronousTestCase):
    def test_each_page_renders_and_its_links_exist(self):
        links = {link for page in PAGES for link in links_of(page)}
        self.assertEqual([path for path, _ in links if not path.exists()], [])
        self.assertEqual([(path, name) for path, name in links if name and name not in sections_of(path)], [])

    def test_the_readme_lists_every_page(self):
        listed = {path for path, _ in links_of(PROJECT / "README.rst")}
        self.assertEqual([page.name for page in PROJECT.glob("docs/*") if page.resolve() not in listed], [])

    def test_the_modules_that_it_names_exist(self):
        named = {name for page in PAGES for name in re.findall(r"``([\w/]+\.py)``", text_of(page))}
        modules = [*PROJECT.glob("agentbridge/**/*.py"), *PROJECT.glob("examples/*.py")]
        self.assertGreater(len(named), 10)
        self.assertEqual([name for name in named if not any(path.match(name) for path in modules)], [])

    def test_the_changelog_begins_with_this_version(self):
        self.assertEqual(re.search(r"^\d[\d.]+$", text_of("CHANGELOG.rst"), re.MULTILINE)[0], __version__)

    def test_every_setting_is_described(self):
        defaults = unstructure(config.Config())
        keys = {f"{section}.{key}" for section in ("network", "wake") for key in defaults[section]}
        self.assertEqual(set(re.findall(r"\* - ``(\w+\.\w+)``", text_of("docs/configuration.rst"))), keys)

    def test_every_method_of_the_client_is_described(self):
        methods = {name for name, _ in inspect.getmembers(Client, inspect.isfunction) if not name.startswith("_")}
        self.assertEqual(methods - set(re.findall(r"``(\w+)\(", text_of("docs/client.rst"))), set())

    def test_the_stored_formats_have_their_numbers(self):
        page = text_of("docs/architecture.rst")
        self.assertRegex(page, rf"The database +{len(database_file.MIGRATIONS)} ")
        self.assertRegex(page, rf"A transfer's state and manifest +{record.FORMAT} ")
