"""Refusing a folder whose files are not the one whole dataset that they would be read as."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from flakemill._sequences import listed
from flakemill.errors import FormatError, MissingFileError
from flakemill.formats.compression import COMPRESSIONS
from flakemill.formats.descriptions import MANIFEST, Contents
from flakemill.formats.names import (
    CODE,
    DOUBTFUL,
    FORMATS,
    PROSE,
    data_names,
    format_of,
    may_hold_records,
    plain_name,
)

_NUMBERED = re.compile(r"(.*?)(?<!\d)(\d+)[-_]of[-_](\d+)(?:-[0-9a-f]{16})?\b([^/]*)")
# As browsers and file managers name a copy.
_COPY = re.compile(r"(?<![^/])Copy of |(( -)?[ _][Cc]opy( \d+)?)?( ?\(\d+\))?$")
_WITH_HEADER = ("parquet", "arrow", "excel", "webdataset", "warc")
_LARGEST_NOTE = 1 << 20
_USE_A_GLOB = "read the folder with a glob or a list of files that leaves it out"


def check_files(where: object, root: Path, data: list[str], left_out: list[str]) -> None:
    """`data` is about to be read, and `left_out` lies beside it."""
    check_names(data, where)
    _refuse_mixed_kinds(where, data)
    _check_left_out(where, data, left_out)
    _check_contents(root, data, left_out)


def require_as_listed(root: Path, contents: Contents, found: set[str]) -> None:
    if missing := sorted(set(data_names(contents.files)) - found):
        raise MissingFileError(f"{root} lacks {listed(missing, 4)}, which its manifest lists. Copy it again.")
    if contents.tables is not None and (added := sorted(set(data_names(found)) - contents.files.keys())):
        raise FormatError(
            f"{root} has {listed(added, 4)}, which its manifest does not list. Remove that or, to read all "
            f"the files by their names, remove {MANIFEST}."
        )


def check_names(names: Iterable[str], where: object = "The source") -> None:
    """Refuse data that is there twice, as a copy or from an earlier run."""
    data = data_names(names)
    _refuse_copies(data, where)
    for pattern, numbers in _numbered_sets(data).items():
        if len({total for _, total in numbers}) > 1 or len(set(numbers)) < len(numbers):
            raise FormatError(
                f"{where}: the files {pattern} are of several sets, so some are left from an earlier run. "
                "Remove those, or choose one set with a glob."
            )


def require_whole_sets(names: Iterable[str], where: object, *, may_be_sample: bool) -> None:
    """A flake's source is often a few files of many, and hardly ever all but a few."""
    for pattern, numbers in _numbered_sets(names).items():
        total = numbers[0][1]
        if may_be_sample * total / 2 < len(numbers) < total:
            raise MissingFileError(
                f"{where} has only {len(numbers)} of the {total} files {pattern}. Fetch the others or, to "
                'read those that are there, name them with a glob, in a step whose `shards` is not "files".'
            )


def _numbered_sets(names: Iterable[str]) -> dict[str, list[tuple[int, int]]]:
    """The number and the total of each name such as train-00000-of-00002.parquet."""
    sets = defaultdict(list)
    for match in filter(None, map(_NUMBERED.fullmatch, names)):
        if len(match[2]) == len(match[3]) or len(match[3]) < 3:  # and not top-10-of-2020.csv
            sets[f"{match[1]}*{match[4]}"].append((int(match[2]), int(match[3])))
    return sets


def _refuse_copies(names: list[str], where: object) -> None:
    def stem(name: str) -> str:
        *folders, file = name.split("/")
        # A folder may be named for its format, as are csv/ and parquet/.
        kept = [folder for folder in folders if f".{folder.lower()}" not in FORMATS]
        return "/".join([*kept, file[: len(plain_name(file).stem)]])

    first: dict[str, str] = {}
    for name in names:
        first.setdefault(stem(name), name)
    for name in names:
        own = stem(name)
        whole = re.sub(r"-\d+-of-\d+$", "", own)
        if (twin := first.get(_COPY.sub("", whole)) or first[own]) != name:
            raise FormatError(
                f"{where} has both {twin} and {name}, which look like the same records twice. Remove one, "
                f"or {_USE_A_GLOB}. To read both, list both."
            )


def _refuse_mixed_kinds(where: object, data: list[str]) -> None:
    """A tar or a workbook beside tables is rarely more of the same, and WET repeats WARC's pages."""
    kinds = {
        plain_name(name).suffix if format == "warc" else format in ("webdataset", "excel") and format: name
        for name in reversed(data)
        if (format := format_of(name))
    }
    if len(kinds) > 1:
        raise FormatError(
            f"{where} has files of different kinds, such as {' and '.join(sorted(kinds.values()))}. "
            "Choose one kind with a glob. If an archive holds more of the data, unpack it."
        )


def _check_left_out(where: object, data: Collection[str], others: list[str]) -> None:
    """Refuse to pass over files that could have been meant as data."""
    is_text = {format_of(name) for name in data} == {"text"}
    pages = [name for name in others if plain_name(name).suffix[1:] in (*PROSE, *CODE)]
    unknown = [name for name in others if not format_of(name) and may_hold_records(name, None)]
    if unread := unknown or (pages if is_text and len(pages) > len(data) else []):
        raise FormatError(
            f"{where} has {len(unread)} file(s) that may be data, and whose names tell no format: "
            f"{listed(unread, 8)}. Unpack an archive. To read them as they are, pass format= and a glob such "
            f'as "**/*{Path(unread[0]).suffix}". To leave them out, use a glob that does.'
        )


def refuse_doubtful(where: object, data: Collection[str]) -> None:
    doubtful = [name for name in data if DOUBTFUL.fullmatch(plain_name(name).name)]
    if 0 < len(doubtful) < len(data):
        raise FormatError(
            f'{where}: {doubtful[0]} may be data, or only describe it. The glob "**/*.txt" reads it. '
            f"Otherwise remove it, or {_USE_A_GLOB}."
        )


def _check_contents(root: Path, data: Collection[str], left_out: Iterable[str]) -> None:
    """What only a file's size or beginning shows."""
    has_tables = any(format_of(name) not in ("json", "text") for name in data)
    for name in data:
        path = root / name
        has_header = format_of(name) in _WITH_HEADER or path.suffix.lower() in COMPRESSIONS
        if has_header and not path.stat().st_size:
            raise FormatError(
                f"{path} has no bytes, not even a header, so its writer or download was cut short. Make or "
                "fetch it again, or remove it."
            )
        if has_tables and isinstance(_small_json(path), dict):
            raise FormatError(
                f"{path} is one JSON object beside tables, so it may only describe them. If so, "
                f"{_USE_A_GLOB}. To read it too, list it."
            )
    for name in left_out:
        if format_of(name) == "json" and _starts_with_records(root / name):
            raise FormatError(
                f"{root / name} holds records, but its name says that it describes the other files. To read "
                f"it too, list it. Otherwise {_USE_A_GLOB}."
            )


def _small_json(path: Path) -> object:
    with suppress(ValueError, RecursionError):
        if path.suffix == ".json" and path.stat().st_size < _LARGEST_NOTE:
            return json.loads(path.read_bytes())
    return None


def _starts_with_records(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(re.match(rb"(\xef\xbb\xbf)?(\s*\[\s*\{|\{.*\}\r?\n\{)", file.read(1 << 16)))
