"""The page in real Chromium, which can reach nothing but 127.0.0.1."""

import contextlib
import shlex
import shutil

from playwright.sync_api import expect, sync_playwright
from twisted.trial.unittest import SynchronousTestCase

from tests.support.means import require, wine_lacks
from tests.support.processes import PATIENCE_SECONDS, scratch_folder

MARKUP = "<img src=x onerror=alert(1)>&amp;"

_CHROMIUM = shutil.which("chromium")
_OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
# The page looks for news once a second, and the tests would spend most of their time waiting for that.
_HURRY = "const every = setInterval; window.setInterval = (work, ms) => every(work, ms / 4);"

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


class BrowserTestCase(SynchronousTestCase):
    def setUp(self):
        wine_lacks("a browser")
        require(_CHROMIUM, "Chromium")
        self.faults = []

    def launch(self, prefix=()):
        """`prefix` goes before the browser's command, as in `ip netns exec NAME`."""
        script = scratch_folder(self) / "chromium"
        script.write_text(f'#!/bin/sh\nexec {shlex.join([*prefix, _CHROMIUM])} "$@"\n')
        script.chmod(0o700)
        running = contextlib.ExitStack()
        self.addCleanup(running.close)
        playwright = running.enter_context(sync_playwright())
        browser = running.enter_context(playwright.chromium.launch(executable_path=script, args=_OFFLINE))
        self.profile = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
        self.profile.add_init_script(_HURRY)

    def sign_in(self, broker, width=1280):
        page = self.profile.new_page()
        page.set_viewport_size({"width": width, "height": 720})
        page.on("pageerror", lambda error: self.faults.append(error.message))
        page.on("console", self._note_violation)
        page.goto(broker.call("dashboard")["url"])
        return page

    def tearDown(self):
        self.assertEqual(self.faults, [])

    def _note_violation(self, message):
        if "Content Security Policy" in message.text:
            self.faults.append(message.text)


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def agree(page, name):
    press(page.get_by_role("dialog"), name)


def open_tab(page, title):
    page.get_by_role("link", name=title).click()
