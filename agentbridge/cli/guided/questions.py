"""Asking until the answer makes sense."""

from collections.abc import Callable, Iterable

import click

from agentbridge.cli.common import Invocation
from agentbridge.errors import InvalidInput
from agentbridge.text import one_line


def ask[T](cli: Invocation, question: str, understand: Callable[[str], T], default: str | None = None) -> T:
    """`understand` raises InvalidInput, whose text is shown before the question is put again."""
    while True:
        typed = click.prompt(question, default=default, show_default=bool(default), err=True)
        try:
            return understand(typed.replace("\ufeff", "").strip())
        except InvalidInput as error:
            cli.warn(str(error))


def show_menu(cli: Invocation, heading: str, options: Iterable[str]) -> None:
    cli.say("", heading, *(f"  {number}  {one_line(option)}" for number, option in enumerate(options, 1)))


def numbered[T](options: Iterable[T]) -> dict[str, T]:
    """What to type for each entry of a menu."""
    return {str(number): option for number, option in enumerate(options, 1)}
