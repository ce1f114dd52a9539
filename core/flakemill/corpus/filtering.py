"""The last phase of an operation that keeps its source's shards: each file, as the verdicts leave it."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

from flakemill.corpus.source_shards import data_files, is_plain
from flakemill.formats.compression import COMPRESSIONS
from flakemill.formats.partitions import DataFile
from flakemill.records import write_records
from flakemill.records.accounts.counts import OperationCounts
from flakemill.records.reading import read_found
from flakemill.records.stream import Judging, Stream, batches_of
from flakemill.records.verdicts import Verdicts

T = TypeVar("T")


def filter_shard(operation: str, judge: Callable[[Verdicts, DataFile], None]) -> None:
    """Write the files of `$dataset` to the working directory. `judge` gets each batch in turn."""
    dataset = Path(os.environ["dataset"])

    def run(file: DataFile, records: Iterable[object]) -> Judging:
        for batch in batches_of(records):
            judge(verdicts := Verdicts(batch), file)
            yield verdicts

    for file in data_files(dataset):
        kept: Stream[dict[str, object]] = Stream(
            partial(run, file), OperationCounts(operation), read_found([file])
        )
        write_records(_target(file.path.relative_to(dataset), is_plain(file)), kept)
    if not any(Path().iterdir()):  # the shard's file was not data, and a step has to keep something
        Path("empty").mkdir()


def _target(file: Path, as_json: bool) -> Path:
    """The file's own name, as far as the format allows, so that it stays in its split."""
    plain = file.with_suffix("") if file.suffix.lower() in COMPRESSIONS else file
    suffix = ".jsonl" if as_json else ".parquet"
    target = plain.with_suffix(suffix)
    while target.exists():  # as for a.tsv after a.json
        target = target.with_suffix(file.suffix + suffix)
    return target


class FoundByRecord(Generic[T]):
    """What the earlier phases found of a shard's records, in order, each after the record's number."""

    def __init__(self, found: Iterable[tuple[int, T]]) -> None:
        self._found, self._start = iter(found), 0
        self._next = next(self._found, None)

    def of_next(self, count: int) -> dict[int, list[T]]:
        """Of the next so many records, by their row among those."""
        found: dict[int, list[T]] = {}
        while self._next and self._next[0] < self._start + count:
            found.setdefault(self._next[0] - self._start, []).append(self._next[1])
            self._next = next(self._found, None)
        self._start += count
        return found
