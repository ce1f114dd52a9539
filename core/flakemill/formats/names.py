"""Which files are data and in which format, by their names, and the options that every reader takes."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flakemill._files import StrPath
from flakemill.errors import FormatError
from flakemill.formats.compression import COMPRESSIONS

RULES = json.loads(Path(__file__).with_name("data_files.json").read_bytes())
FORMATS: dict[str, str] = RULES["formats"]


def _pattern(*kinds: str) -> re.Pattern[str]:
    return re.compile("|".join(rule for kind in kinds for rule in RULES[kind]), re.DOTALL)


HIDDEN, _DESCRIPTION, DOUBTFUL = map(_pattern, ("hidden", "descriptions", "doubtful"))
_COMPANION = _pattern("litter", "notices", "companions")
_COMPRESSED = re.compile(rf"(?<=.)({'|'.join(map(re.escape, COMPRESSIONS))})+$")
CODE = ("py", "pyx", "ipynb", "sh", "nix", "js", "css", "r")
PROSE = ("md", "markdown", "rst")
# What else lies beside data. Any other file may hold records.
_NO_RECORDS = re.compile(
    r"lock|toml|ya?ml|cfg|ini|cff|bib|tex|jinja|log|html?|pdf|docx?|pptx?|bak|orig|dvc|crc|md5|sha\d*|sig|asc"
    r"|bin|idx|ids|pyc|model|tiktoken|pkl|pickle|np[yz]|pth?|onnx|ftz|safetensors"
    r"|png|jpe?g|gif|webp|svg|bmp|tiff?|wav|flac|mp[34]|ogg|opus|m4a|webm|mkv|avi|mov"
)

Record = dict[str, Any]


def plain_name(path: StrPath) -> Path:
    """The file's name in lower case, without the suffixes of compression."""
    return Path(_plain(path))


def _plain(path: StrPath) -> str:
    return _COMPRESSED.sub("", os.fspath(path).rpartition("/")[2].lower())


def format_of(path: StrPath) -> str | None:
    return FORMATS.get(os.path.splitext(_plain(path))[1])  # noqa: PTH122 (a Path is slow to make)


def may_hold_records(name: str, format: str | None) -> bool:
    """Of a file whose suffix names no format, when `format` is asked for."""
    suffix = plain_name(name).suffix[1:]
    return format == "text" if suffix in PROSE else not (suffix in CODE or _NO_RECORDS.fullmatch(suffix))


def without_companions(names: Collection[str]) -> list[str]:
    """Leaves out what is never data, such as READMEs, licences and a tokenizer's files."""

    def is_companion(name: str) -> bool:
        file = name.rpartition("/")[2]
        owner = RULES["companionsBeside"].get(file)
        is_beside_owner = owner and name.removesuffix(file) + owner in names
        return bool(is_beside_owner or _COMPANION.fullmatch(_plain(file)))

    return [name for name in names if not is_companion(name)]


def contents_among(names: Collection[str]) -> list[str]:
    """For a corpus of files, in which a Makefile or a README below the top is a document like any other."""
    litter, notice = _pattern("litter"), _pattern("notices")
    return [name for name in names if not (litter.fullmatch(_plain(name)) or notice.fullmatch(name.lower()))]


def data_names(names: Iterable[str], suffixes: Collection[str] = ()) -> list[str]:
    """The relative names that hold records. `suffixes` are those of data that is not among the names."""
    visible = dict.fromkeys(name for name in names if not any(map(HIDDEN.fullmatch, name.lower().split("/"))))
    return without_descriptions(list(filter(format_of, without_companions(visible))), suffixes)


def without_descriptions(names: Collection[str], suffixes: Collection[str] = ()) -> list[str]:
    """A file such as stats.json describes data of another kind, and is a part of data of its own kind."""
    plain = {name: plain_name(name) for name in names}
    kinds = {
        it.suffix
        for it in plain.values()
        if not (_DESCRIPTION.fullmatch(it.name) or DOUBTFUL.fullmatch(it.name))
    }.union(suffixes)
    return [name for name in names if not kinds or plain[name].suffix in kinds]


@dataclass(frozen=True)
class Options:
    format: str | None = None
    encoding: str | None = None
    columns: Sequence[str] | None = None  # a tuple, once it is checked
    delimiter: str | None = None
    records_at: str | None = None
    quotes: bool | None = None
    sheet: str | None = None
    name: str | None = None  # the file's path below the folder that is read
    skipped: Callable[[str, int], None] | None = None  # takes a bad record's reason and position
    guessed: Callable[[str], None] | None = None  # takes the encoding, if chardet had to find it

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
