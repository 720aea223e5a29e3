"""The tools that are measured, by the names that `--tools` takes."""

from benchmarks.tools.croc import Croc
from benchmarks.tools.ours import Ours
from benchmarks.tools.ssh import GitClone, Rsync, RsyncCompressed, RsyncFsync, RsyncMaster, Scp, SshMaster
from benchmarks.tools.syncthing import Syncthing
from benchmarks.tools.wormhole import Wormhole

_RSYNCS = (Rsync, RsyncCompressed, RsyncMaster, RsyncFsync)
TOOLS = {tool.name: tool for tool in (Ours, *_RSYNCS, Scp, GitClone, Croc, Syncthing, Wormhole, SshMaster)}
NAMES = list(TOOLS)
OURS = Ours.name
