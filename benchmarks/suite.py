"""Runs the chosen rows and prints the report. `__main__` starts this inside the namespaces."""

import json
import signal
import sys
import time
from pathlib import Path

import attrs
import psutil

from agentbridge.errors import BridgeError
from benchmarks import machine, options, report
from benchmarks.bench import Bench
from benchmarks.inputs import Inputs
from benchmarks.processes import Failed
from benchmarks.results import Results, progress
from benchmarks.rows import ROWS
from benchmarks.tools import NAMES, OURS, TOOLS


def main(scratch: Path, arguments: list[str]) -> int:
    if [name for name, interface in psutil.net_if_stats().items() if interface.isup] != ["lo"]:
        sys.exit("This runs only where loopback is the whole network. Use `python -m benchmarks`.")
    # On Ctrl-C the parent ends the namespace, and everything in it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    chosen = options.parse(arguments)
    began = time.monotonic()
    results = Results(machine.describe(scratch), chosen.rounds, chosen.scale, chosen.seed)
    _survey_tools(results, chosen.tools)
    inputs = Inputs(scratch / "inputs", chosen.seed, chosen.scale)
    for name in chosen.only:
        progress(f"{name}:")
        with Bench(name, scratch, inputs, results) as bench:
            try:
                ROWS[name](bench)
            except (Failed, BridgeError, OSError) as error:
                bench.fail(str(error))
    results.seconds = time.monotonic() - began
    print(report.render(results), flush=True)
    if chosen.json:
        chosen.json.write_text(json.dumps(attrs.asdict(results), indent=1) + "\n")
    return 1 if results.failures else 0


def _survey_tools(results: Results, wanted: list[str]) -> None:
    for name in NAMES:
        if name != OURS and name not in wanted:
            results.skipped[name] = "not asked for"
        elif absent := TOOLS[name].absent():
            results.skipped[name] = f"{absent} is not installed"
            progress(f"Skipping {name}: {results.skipped[name]}.")
        else:
            results.tools[name] = f"{TOOLS[name].version()}: {TOOLS[name].method}"


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
