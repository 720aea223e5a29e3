"""Install the CLIs, then run the scenes where they can reach nothing but loopback.

Arguments name the scenes to run, such as `projects`, `scenes.CodexScenes` or `scenes.CodexScenes.test_busy`.
"""

import shutil
import subprocess
import sys

from tests.real_agents.clients import PACKAGES, PREFIX

# A namespace for processes too, so that no client's background server outlives the run.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
WITH_LOOPBACK = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def main():
    if missing := [tool for tool in ("npm", "tmux", "unshare", "ip") if not shutil.which(tool)]:
        sys.exit(f"These tests need Linux, and on PATH: {', '.join(missing)}.")
    for folder, packages in PACKAGES.items():
        folder.mkdir(exist_ok=True)
        subprocess.run(["npm", "install", "--prefix", folder, "--no-audit", "--no-fund", *packages], check=True)
    scenes = [f"tests.real_agents.{name}" for name in sys.argv[1:] or ("scenes", "projects")]
    trial = [sys.executable, "-m", "twisted.trial", f"--temp-directory={PREFIX / 'trial'}", *scenes]
    sys.exit(subprocess.run([*ISOLATED, *WITH_LOOPBACK, *trial]).returncode)


main()
