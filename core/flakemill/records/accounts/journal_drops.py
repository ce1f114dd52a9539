"""From the journals of a step's processes to the rows of its ledger."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from flakemill.formats.arrow_types.buffers import from_numpy, plain_array
from flakemill.formats.origins import version_of
from flakemill.records.accounts import ledger
from flakemill.records.accounts.journal import DROP_FIELDS, read_words
from flakemill.records.accounts.passes import Pass

_DROP = np.dtype(list(DROP_FIELDS.items()))
_AT_ONCE = 1 << 16
_NameOf = Callable[[str], str | None]


def drops_of(passes: Sequence[Pass], name_of: _NameOf, *, numbered: bool) -> Iterator[Any]:
    """Record batches in the ledger's order. `name_of` gives a file's stable name.

    A shard's drops are `numbered` by their pass. They are first parted by operation and file, on disk, so
    that only one part is sorted at a time.
    """
    words: list[Any] = []  # of all journals, end to end
    numbers: dict[str, dict[int, int]] = {}  # for each journal, the pass of each cell that counts
    for number, one in enumerate(passes):
        for journal, cell in one.places:
            numbers.setdefault(journal, {})[cell] = number
    pass_of: dict[int, int] = {}
    with tempfile.TemporaryDirectory() as scratch:
        parts: dict[tuple[str, str, str], Path] = {}
        for journal, cells in numbers.items():
            start = len(words)
            words += read_words(Path(journal))
            pass_of |= {start + cell: number for cell, number in cells.items() if numbered}
            for drops in _read(Path(journal).with_suffix(".drops"), list(cells), start):
                kinds = drops["cell"].astype(np.int64) << 32 | drops["file"]
                for kind in np.unique(kinds).tolist():
                    operation, label, *_ = words[kind >> 32]
                    key = operation, label, _file(words[kind & 0xFFFFFFFF], name_of)[0] or ""
                    with parts.setdefault(key, Path(scratch, str(len(parts)))).open("ab") as file:
                        drops[kinds == kind].tofile(file)
        for key in sorted(parts):
            yield from _sorted(np.fromfile(parts[key], _DROP), words, pass_of, name_of)


def _read(path: Path, cells: list[int], start: int) -> Iterator[Any]:
    if not path.exists():
        return
    with path.open("rb") as file:
        while len(drops := np.fromfile(file, _DROP, _AT_ONCE)):
            drops = drops[np.isin(drops["cell"], cells)]
            for name, kind in DROP_FIELDS.items():
                if kind == "I":
                    drops[name] += start
            yield drops


def _file(word: Any, name_of: _NameOf) -> tuple[str | None, str | None]:
    """A file that was written to after it was read has no name, as its lines now hold other records."""
    if word is None:
        return None, None
    file, options, version = word
    is_as_read = version is None or (Path(file).exists() and version_of(Path(file)) == version)
    name = name_of(file) if is_as_read else None
    return name, options if name else None


def _sorted(drops: Any, words: list[Any], pass_of: dict[int, int], name_of: _NameOf) -> Iterator[Any]:
    texts: dict[str, tuple[Any, Any]] = {}  # a column's values in order, and each drop's place there

    def look_up(column: str, field: str, meaning: Callable[[Any], Any]) -> None:
        used, places = np.unique(drops[field], return_inverse=True)
        values = [meaning(word) for word in used.tolist()]
        ordered = sorted(set(values), key=lambda value: (value is None, value))
        ranks = {value: rank for rank, value in enumerate(ordered)}
        array = plain_array(ordered, int if column == "pass" else str).cast(
            ledger.schema().field(column).type
        )
        texts[column] = array, np.array([ranks[value] for value in values])[places]

    look_up("operation", "cell", lambda word: words[word][0])
    look_up("reason", "cell", lambda word: words[word][-1])
    look_up("pass", "cell", pass_of.get)
    look_up("note", "note", words.__getitem__)
    for side in "", "other_":
        look_up(f"{side}file", f"{side}file", lambda word: _file(words[word], name_of)[0])
        look_up(f"{side}options", f"{side}file", lambda word: _file(words[word], name_of)[1])
        look_up(f"{side}id", f"{side}id", words.__getitem__)
    varying = [places for values, places in texts.values() if len(values) > 1]
    order = np.lexsort([*varying, drops["value"], drops["other_position"], drops["position"]])
    for start in range(0, len(order), _AT_ONCE):
        rows = order[start : start + _AT_ONCE]
        columns = {name: values.take(from_numpy(places[rows])) for name, (values, places) in texts.items()}
        columns |= {name: from_numpy(drops[name][rows]) for name in ("position", "other_position")}
        columns["value"] = from_numpy(
            drops["value"][rows].astype(np.float32), ~np.isnan(drops["value"][rows])
        )
        columns["shard"] = pa.nulls(len(rows), pa.string())
        yield pa.record_batch([columns[name] for name in ledger.schema().names], schema=ledger.schema())
