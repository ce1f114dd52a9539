"""Writing to the terminal. Results go to standard output, everything else to standard error."""

import json
import re
import sys
from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console

# For text with styles. They are made on first use, as importing them is a good part of a short command.
stdout: "Console"
stderr: "Console"

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@cache
def __getattr__(name: str) -> "Console":
    if name not in ("stdout", "stderr"):
        raise AttributeError(name)
    from rich.console import Console

    # Markup is off, as users' text may hold square brackets.
    return Console(stderr=name == "stderr", markup=False, emoji=False, highlight=False, soft_wrap=True)


def printable(text: str) -> str:
    """Spell out the characters that a terminal would act on."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def note(message: str) -> None:
    print(printable(message), file=sys.stderr)


def _headed(head: str, style: str, message: str) -> None:
    from rich.text import Text

    __getattr__("stderr").print(Text.assemble((head, style), printable(message)))


def warning(message: str) -> None:
    _headed("warning: ", "bold yellow", message)


def error(message: str) -> None:
    _headed("error: ", "bold red", message)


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
