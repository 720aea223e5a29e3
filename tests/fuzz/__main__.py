"""`make fuzz`: every parser gets mutated input for a while, and must take it or refuse it cleanly."""

import argparse
import os
import pkgutil
import secrets
import subprocess
import sys
import tempfile

import tests.fuzz

TARGETS = {
    module.name.removeprefix("test_"): f"tests.fuzz.{module.name}"
    for module in pkgutil.iter_modules(tests.fuzz.__path__)
    if module.name.startswith("test_") or module.name == "growth"
}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(TARGETS)} (default: all)")
    parser.add_argument("--seconds", type=float, default=10, help="for each parser (default: 10)")
    parser.add_argument("--seed", default=secrets.token_hex(4), help="to repeat a run (default: a new one)")
    options = parser.parse_args()
    if unknown := set(options.targets) - TARGETS.keys():
        parser.error(f"no such target: {', '.join(sorted(unknown))}")
    print(f"Seed {options.seed}", flush=True)
    settings = {"FUZZ_SEED": options.seed, "FUZZ_SECONDS": str(options.seconds)}
    with tempfile.TemporaryDirectory() as scratch:
        trial = [sys.executable, "-m", "twisted.trial", f"--temp-directory={scratch}/trial"]
        return subprocess.call([*trial, *map(TARGETS.get, options.targets or TARGETS)], env=os.environ | settings)


sys.exit(main())
