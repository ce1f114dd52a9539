"""Which format a file's name promises, and the options that every reader takes."""

import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flakemill._files import StrPath
from flakemill.errors import FormatError
from flakemill.formats.compression import COMPRESSIONS as COMPRESSIONS

RULES = json.loads(Path(__file__).with_name("data_files.json").read_bytes())
FORMATS: dict[str, str] = RULES["formats"]


def plain_name(path: StrPath) -> Path:
    """The file's name in lower case, without a compression suffix."""
    name = Path(Path(path).name.lower())
    return Path(name.stem) if name.suffix in COMPRESSIONS else name


def format_of(path: StrPath) -> str | None:
    return FORMATS.get(plain_name(path).suffix)


@dataclass(frozen=True)
class Options:
    format: str | None = None
    encoding: str | None = None
    columns: tuple[str, ...] | None = None
    delimiter: str | None = None
    skipped: Callable[[str, int], None] | None = None  # takes a bad record's reason and position
    records_at: str | None = None

    def reject(self, place: str, reason: str, detail: str, position: int) -> None:
        if self.skipped is None:
            raise FormatError(f'{place}: {detail} To leave such records out, pass on_error="skip".') from None
        self.skipped(reason, position)


@dataclass(frozen=True)
class Selection:
    """Every `parts`th record of a file, starting with number `part`, and only those past line `after`."""

    part: int = 0
    parts: int = 1
    after: int = 0

    def takes(self, index: int, line: int) -> bool:
        return index % self.parts == self.part and line > self.after


_warned: dict[Any, Any] = {}


def warn(message: str) -> None:
    # The message names the file. A place in our code would only hide it, and the user's is at no fixed depth.
    warnings.warn_explicit(message, UserWarning, "flakemill", 0, module=__name__, registry=_warned)
