"""Programs that stand in for tools which this machine lacks, or which would change it."""

import shlex

from tests.support.means import windows_lacks


def stand_in(folder, name, answers):
    """A program that prints `answers[its arguments]`, and fails for any others."""
    windows_lacks("a POSIX shell")
    cases = "".join(f"{shlex.quote(given)}) printf %s {shlex.quote(said)};;\n" for given, said in answers.items())
    program = folder / name
    program.write_text(f'#!/bin/sh\ncase "$*" in\n{cases}*) echo "not allowed" >&2; exit 1;;\nesac\n')
    program.chmod(0o755)
    return program
