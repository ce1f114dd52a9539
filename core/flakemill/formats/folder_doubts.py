"""Signs that the files found in a folder are not the one whole dataset that they are read as."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from flakemill._sequences import listed
from flakemill.formats.names import format_of, plain_name

_NUMBERED = re.compile(r"(.*?)\d{5}-of-(\d{5})\b.*")
_CONFIG = re.compile(r"(?m)^[- ]+config_name: *(\S+)")
_LARGEST_NOTE = 1 << 20


def doubts(root: Path, files: list[Path]) -> Iterator[str]:
    yield from _copies(files)
    yield from _numbered_files(files)
    if len(files) < 2:
        return
    if empty := [it.name for it in files if format_of(it) in ("parquet", "arrow") and not it.stat().st_size]:
        yield f"{listed(empty, 8)} has no bytes, not even a header. Its writer or download was cut short."
    has_tables = any(format_of(file) not in ("json", "text") for file in files)
    if has_tables and (notes := [file.name for file in files if _is_one_object(file)]):
        yield (
            f"read {listed(notes, 8)} as one record beside the other files' records. If it only describes "
            "them, use a glob that leaves it out."
        )
    if len(configs := _configurations(root, files)) > 1:
        yield f"read the configurations {listed(configs, 8)} as one. Name the folder of one, or list several."


def _copies(files: list[Path]) -> Iterator[str]:
    first: dict[tuple[Path, str], Path] = {}
    for file in filter(format_of, files):
        twin = first.setdefault((file.parent, file.name[: len(plain_name(file).stem)]), file)
        if twin != file:
            yield f"read both {twin.name} and {file.name}. If one is a copy, remove it or use a glob."
            return


def _numbered_files(files: list[Path]) -> Iterator[str]:
    """Names such as train-00000-of-00002. Taking a few of many is usual, and leaving out a few is not."""
    sets: dict[Path, list[int]] = defaultdict(list)
    for file in files:
        if match := _NUMBERED.fullmatch(file.name):
            sets[file.with_name(f"{match[1]}*{plain_name(file).suffix}")].append(int(match[2]))
    for pattern, totals in sets.items():
        if len(set(totals)) > 1:
            yield f"the files {pattern.name} are of several sets, so some may be left from an earlier run."
        elif totals[0] / 2 < len(totals) < totals[0]:
            yield f"only {len(totals)} of the {totals[0]} files {pattern.name} are there."


def _is_one_object(file: Path) -> bool:
    with suppress(ValueError, RecursionError):
        if file.suffix == ".json" and file.stat().st_size < _LARGEST_NOTE:
            return isinstance(json.loads(file.read_bytes()), dict)
    return False


def _configurations(root: Path, files: list[Path]) -> list[str]:
    """Those that a Hub dataset's card declares, and that have a folder among these files."""
    card = root / "README.md"
    names = _CONFIG.findall(card.read_text(errors="replace")) if card.is_file() else []
    folders = {name for folder in {file.parent for file in files} for name in folder.relative_to(root).parts}
    return sorted({name.strip("'\"") for name in names} & folders)
