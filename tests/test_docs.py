"""The manual renders, and its links and file names lead somewhere."""

import re
from pathlib import Path

from docutils import core, nodes
from twisted.trial.unittest import SynchronousTestCase

PROJECT = Path(__file__).parent.parent
PAGES = [*PROJECT.glob("*.rst"), *PROJECT.glob("docs/*.rst")]


class ManualTests(SynchronousTestCase):
    def test_each_page_renders_and_its_links_exist(self):
        linked = set()
        for page in PAGES:
            settings = {"halt_level": 2, "syntax_highlight": "none"}
            tree = core.publish_doctree(page.read_text(encoding="utf-8"), str(page), settings_overrides=settings)
            targets = [node.get("refuri") or node.get("uri") for node in tree.findall(nodes.Element)]
            linked |= {(page.parent / target).resolve() for target in targets if target and "://" not in target}
        self.assertEqual([path for path in linked if not path.exists()], [])
        self.assertEqual([page.name for page in PROJECT.glob("docs/*") if page.resolve() not in linked], [])

    def test_the_modules_that_it_names_exist(self):
        named = {name for page in PAGES for name in re.findall(r"``([\w/]+\.py)``", page.read_text(encoding="utf-8"))}
        modules = [*PROJECT.glob("agentbridge/**/*.py"), *PROJECT.glob("examples/*.py")]
        self.assertGreater(len(named), 10)
        self.assertEqual([name for name in named if not any(path.match(name) for path in modules)], [])
