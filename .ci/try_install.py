"""Try the commands in a folder of installed scripts: `twistd agentbridge`, `agent-bridge` and the dashboard's page."""

import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.parse
import urllib.request
from pathlib import Path

scripts = Path(sys.argv[1]).absolute()


def command(home, *arguments):
    done = subprocess.run([scripts / "agent-bridge", *arguments, "--home", home, "--json"], capture_output=True)
    return None if done.returncode else json.loads(done.stdout)


with tempfile.TemporaryDirectory() as home:
    Path(home, "config.json").write_text('{"dashboardPort": 0}')
    twistd = [scripts / "twistd", "--nodaemon", "--pidfile=", "agentbridge", "--home", home]
    broker = subprocess.Popen(twistd, cwd=home, stdout=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + 60
        while not command(home, "status"):
            assert broker.poll() is None and time.monotonic() < deadline, "the broker did not start"
        assert command(home, "send", "console", "hello")["state"] == "delivered"
        assert [message["body"] for message in command(home, "inbox")["messages"]] == ["hello"]

        browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
        url = command(home, "dashboard", "--url")["url"]
        parts = re.findall(r'(?:src|href)="([^"#:]+)"', browser.open(url).read().decode())
        assert parts, "the page names no script or style sheet"
        for part in parts:
            assert browser.open(urllib.parse.urljoin(url, part)).read(), part
    finally:
        broker.terminate()
        broker.wait()
