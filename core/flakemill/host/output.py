"""Writing to the terminal. Results go to standard output, everything else to standard error."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from rich.console import Console
from rich.text import Text

# Markup is off, as users' text may hold square brackets.
stderr = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
stdout = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out the characters that a terminal would act on."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def note(message: str) -> None:
    stderr.print(printable(message))


def warning(message: str) -> None:
    stderr.print(Text.assemble(("warning: ", "bold yellow"), printable(message)))


def error(message: str) -> None:
    stderr.print(Text.assemble(("error: ", "bold red"), printable(message)))


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_json_list(items: Iterable[object], default: Callable[[Any], Any] | None = None) -> int:
    """Each on a line of its own, as it comes, with no line end after the list. Returns how many there are."""
    print("[", end="")
    count = 0
    for count, item in enumerate(items, 1):
        print(f"{',' * (count > 1)}\n{json.dumps(item, default=default)}", end="")
    print("\n]", end="")
    return count
