"""The tools that are measured, by the names that `--tools` takes."""

from benchmarks.tools.croc import Croc
from benchmarks.tools.ours import Ours
from benchmarks.tools.ssh import Rsync, RsyncFsync, Scp, SshMaster
from benchmarks.tools.syncthing import Syncthing
from benchmarks.tools.wormhole import Wormhole

TOOLS = {tool.name: tool for tool in (Ours, Rsync, RsyncFsync, Scp, Croc, Syncthing, Wormhole, SshMaster)}
NAMES = list(TOOLS)
OURS = Ours.name
