"""`make soak`: long runs against real broker processes. Each prints its figures, and raises if a promise is broken."""

import argparse
import importlib
import sys
import time
import traceback

RUNS = ("floods", "mesh", "churn", "mail", "kills")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(RUNS)} (default: all)")
    names = parser.parse_args().names or RUNS
    if unknown := set(names).difference(RUNS):
        parser.error(f"no such run: {', '.join(sorted(unknown))}")
    failed = 0
    for name in names:
        print(name, flush=True)
        started = time.monotonic()
        try:
            importlib.import_module(f"tests.soak.{name}").run()
        except Exception:
            traceback.print_exc()
            failed += 1
        print(f"  {time.monotonic() - started:.0f} s", flush=True)
    print(f"{len(names) - failed} passed, {failed} failed")
    return 1 if failed else 0


sys.exit(main())
