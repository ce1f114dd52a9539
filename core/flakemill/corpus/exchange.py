"""The exchange: rows go from shards to ranges of keys, and arrive sorted. See prepare/steps/exchange.nix.

A row's key has two parts of 64 bits, of which the first decides its range. A sender sorts what fits in memory
and writes each receiver's slice of that run to a store path of its own, so a receiver fetches nothing else
and only has to merge. Rows with equal keys keep the order in which they were sent. They travel in channels,
each of which has its own schema.
"""

from array import array
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice, pairwise
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from flakemill.builder.attributes import Attributes
from flakemill.formats.arrow_types.buffers import from_numpy
from flakemill.formats.arrow_types.to_python import take

Rows = Any  # an Arrow record batch, with the columns KEY and TIE
Keys = NDArray[np.uint64]

KEY, TIE = "flakemill:key", "flakemill:tie"
# These bound the memory. A merge holds up to two batches of each run.
RUN_BYTES = 32 << 20
BATCH_BYTES = 1 << 18
RUNS_AT_ONCE = 128

_READING = pa.ipc.IpcReadOptions(use_threads=False)


def first_key(unit: int, units: int) -> np.uint64:
    """Where one of so many equal ranges begins. A shard's number gives it room to number its records."""
    return np.uint64((unit << 64) // units)


def with_keys(table: Any, keys: Keys, ties: ArrayLike = 0) -> Rows:
    second = np.full(len(keys), ties, np.uint64)
    return table.append_column(KEY, from_numpy(keys)).append_column(TIE, from_numpy(second))


def keyed(keys: Keys, ties: ArrayLike = 0, **columns: Any) -> Rows:
    """Rows of their keys and of these columns, which are NumPy's or Arrow's."""
    columns |= {KEY: keys, TIE: np.full(len(keys), ties, np.uint64)}
    arrays = [from_numpy(it) if isinstance(it, np.ndarray) else it for it in columns.values()]
    return pa.RecordBatch.from_arrays(arrays, list(columns))


def numbers(rows: Rows, name: str) -> Keys:
    """A column of 64-bit numbers with no nulls."""
    column = rows.column(name)
    return np.frombuffer(column.buffers()[1], np.uint64, len(column), 8 * column.offset)


def group_starts(rows: Rows) -> NDArray[np.int64]:
    """The first row with each key."""
    keys, ties = numbers(rows, KEY), numbers(rows, TIE)
    return np.flatnonzero(np.concatenate([[True], (keys[1:] != keys[:-1]) | (ties[1:] != ties[:-1])]))


def joined(batches: Sequence[Rows]) -> Rows:
    return pa.Table.from_batches(batches).combine_chunks().to_batches()[0]


def send(phase: Attributes, batches: Iterable[Rows], channel: str = "rows") -> None:
    """Divide rows among the outputs of a phase that `exchange` in Nix has made a sender."""
    for number, run in enumerate(_memory_loads(batches)):
        _write_run(phase, f"{channel}.{number:08}", [_sorted(run)])


def receive(phase: Attributes, channel: str = "rows") -> Iterator[Rows]:
    """What was sent to the phase's `parts`, in the order of the keys. No batch is empty."""
    runs = _runs(phase, channel)
    with TemporaryDirectory() as scratch:
        while len(runs) > RUNS_AT_ONCE:
            groups = [runs[start : start + RUNS_AT_ONCE] for start in range(0, len(runs), RUNS_AT_ONCE)]
            runs = [Path(scratch, f"{len(groups)}.{number}") for number in range(len(groups))]
            for longer, group in zip(runs, groups, strict=True):
                _write(phase, longer, _merged(group))
                for file in group:
                    if file.is_relative_to(scratch):
                        file.unlink()
        yield from _merged(runs)


def count(phase: Attributes, channel: str) -> int:
    """How many rows `receive` gives."""
    return sum(len(rows) for file in _runs(phase, channel) for rows in _read(file))


def channels(phase: Attributes) -> list[str]:
    return sorted({file.stem for part in phase["parts"] for file in Path(part).iterdir()})


def relay(phase: Attributes) -> None:
    """Join some senders' rows for many ranges, and divide them more finely."""
    for channel in channels(phase):
        _write_run(phase, f"{channel}.0", receive(phase, channel))


def by_range(
    batches: Iterable[Rows], firsts: Sequence[int], units: int
) -> Iterator[tuple[int, Iterator[Rows]]]:
    """Sorted rows by the ranges that begin at these units: the place of each that has any, with its rows."""
    keys = np.array([first_key(unit, units) for unit in firsts])
    slices = (
        (at, rows[start:stop])
        for rows in batches
        for at, (start, stop) in enumerate(pairwise([*numbers(rows, KEY).searchsorted(keys), len(rows)]))
        if start < stop
    )
    return ((at, map(itemgetter(1), group)) for at, group in groupby(slices, itemgetter(0)))


def _runs(phase: Attributes, channel: str) -> list[Path]:
    return [file for part in phase["parts"] for file in sorted(Path(part).glob(f"{channel}.*"))]


def _read(path: Path) -> Iterator[Rows]:
    with pa.OSFile(str(path)) as file:
        yield from pa.ipc.open_stream(file, options=_READING)


def _write_run(phase: Attributes, name: str, batches: Iterable[Rows]) -> None:
    for at, own in by_range(batches, phase["edges"][:-1], phase["units"]):
        _write(phase, Path(phase["outputs"][f"part{at}"], name), own)


def _write(phase: Attributes, path: Path, batches: Iterator[Rows]) -> None:
    # Compressing takes a third of a shuffle's time, which pays only for files that are stored and sent.
    options = pa.ipc.IpcWriteOptions(compression=None if "isLocal" in phase else "lz4", use_threads=False)
    first = next(batches)
    with (
        pa.OSFile(str(path), "wb") as file,
        pa.ipc.new_stream(file, first.schema, options=options) as writer,
    ):
        for rows in chain([first], batches):
            step = max(1, BATCH_BYTES * len(rows) // rows.nbytes)
            for start in range(0, len(rows), step):
                writer.write_batch(rows.slice(start, step))


def _memory_loads(batches: Iterable[Rows]) -> Iterator[list[Rows]]:
    load, size = [], 0
    for rows in filter(len, batches):
        load.append(rows)
        size += rows.nbytes
        if size >= RUN_BYTES:
            yield load
            load, size = [], 0
    if load:
        yield load


def _sorted(batches: list[Rows]) -> Rows:
    """It empties the list, so that the rows are in memory twice and not three times."""
    rows = joined(batches)
    batches.clear()
    order = pc.sort_indices(rows, [(KEY, "ascending"), (TIE, "ascending")])
    return take(rows, array("q", order.buffers()[1][: 8 * len(rows)].to_pybytes()))


def _merged(files: Sequence[Path]) -> Iterator[Rows]:
    """Each round takes from every run the rows that no unread row can come before."""
    runs = [_Run(file) for file in files]
    while runs := [run for run in runs if run.fill()]:
        bound, limiting = min((run.last_key(), at) for at, run in enumerate(runs))
        # Rows with that very key may still be unread in the limiting run, and they precede later runs' rows.
        yield _sorted([rows for at, run in enumerate(runs) for rows in run.take(bound, at <= limiting)])


class _Run:
    """A sorted file, of which up to two batches are in memory."""

    def __init__(self, file: Path) -> None:
        self._unread = _read(file)
        self._batches: deque[Rows] = deque()

    def fill(self) -> bool:
        """Whether any rows are left."""
        self._batches.extend(islice(self._unread, 2 - len(self._batches)))
        return bool(self._batches)

    def last_key(self) -> tuple[np.uint64, np.uint64]:
        return numbers(self._batches[-1], KEY)[-1], numbers(self._batches[-1], TIE)[-1]

    def take(self, bound: tuple[np.uint64, np.uint64], is_inclusive: bool) -> Iterator[Rows]:
        while self._batches:
            rows = self._batches.popleft()
            start, stop = (numbers(rows, KEY).searchsorted(bound[0], side) for side in ("left", "right"))
            ties = numbers(rows, TIE)[start:stop]
            cut = int(start + ties.searchsorted(bound[1], "right" if is_inclusive else "left"))
            yield rows[:cut]
            if cut < len(rows):
                self._batches.appendleft(rows[cut:])
                return
