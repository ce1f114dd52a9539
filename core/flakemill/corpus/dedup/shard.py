"""The two stages that read a shard's records: `python -m flakemill.corpus.dedup.shard sign` or `filter`.

Each is the command of an ordinary step, whose variables say what to do.
"""

import os
import sys
from collections.abc import Iterator
from functools import partial
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from flakemill.builder import log
from flakemill.corpus.dedup.segments import (
    RECORDS_IN_A_SEGMENT,
    Segment,
    read_listing,
    write_listing,
    write_segment,
)
from flakemill.curation.duplicates import Similarity, similarity
from flakemill.formats.compression import COMPRESSIONS
from flakemill.formats.listing import find_data
from flakemill.formats.names import format_of
from flakemill.records import read_records, write_records
from flakemill.records.batching import batches
from flakemill.records.counts import Tally
from flakemill.records.loops import Rows
from flakemill.records.origins import Origin
from flakemill.records.rows import Row
from flakemill.records.stream import Stream, rows_of


def _files(dataset: Path) -> Iterator[tuple[Path, Iterator[Row] | None]]:
    """Each data file's path in the shard, with any rows. Read as one, they get their partitions' columns."""
    groups = groupby(rows_of(read_records(dataset, split="all")), lambda row: row.source)
    source, rows = next(groups, (None, iter(())))
    for file in find_data(dataset, split="all"):
        has_rows = source is not None and source.file == str(file.path.parent.resolve() / file.path.name)
        yield file.path.relative_to(dataset), rows if has_rows else None
        if has_rows:
            source, rows = next(groups, (None, iter(())))


def sign(dataset: Path, place: str, key: str, rule: Similarity, out: Path) -> None:
    """`place` is where the shard's files lie within the whole source."""
    segments: list[Segment] = []
    for file, rows in _files(dataset):
        while rows and (
            parts := [
                (rule.sign(batch, key), np.array([row.position for row in batch]))
                for batch in batches(islice(rows, RECORDS_IN_A_SEGMENT))
            ]
        ):
            signatures, lines = map(np.concatenate, zip(*parts, strict=True))
            segments.append(Segment(str(len(segments)), place + str(file), len(lines)))
            write_segment(str(out / segments[-1].stem), signatures, lines, rule)
    write_listing(out, segments)


def _originals(matches: Path, shard: str) -> Iterator[Origin | None]:
    """For each record of the shard, the record that it copies."""
    segments = read_listing(matches)
    for number, segment in enumerate(segments):
        if segment.shard == shard:
            copies = zip(*np.load(matches / f"{number}.npy").tolist(), strict=True)
            found = {row: Origin(f"source/{segments[home].file}", line) for row, home, line in copies}
            yield from map(found.get, range(segment.count))


def _unique(tally: Tally, rows: Iterator[Row], originals: Iterator[Origin | None], reason: str) -> Rows:
    passed, dropped = tally.meter(), tally.meter("dropped", reason)
    for row in rows:
        tally.schema = row.source.schema  # for a file of which nothing is left
        if (original := next(originals)) is None:
            passed.add(row)
            yield row
        else:
            dropped.drop(row, other=original)


def _target(file: Path, out: Path) -> Path:
    """The file's own name, as far as the format allows, so that a split keeps its name."""
    plain = file.with_suffix("") if file.suffix.lower() in COMPRESSIONS else file
    suffix = ".parquet" if format_of(file) == "parquet" else ".jsonl"
    target = out / plain.with_suffix(suffix)
    while target.exists():  # as for a.tsv after a.json
        target = target.with_suffix(file.suffix + suffix)
    return target


def filter_shard(dataset: Path, matches: Path, shard: str, rule: Similarity, out: Path) -> None:
    originals = _originals(matches, shard)
    for file, rows in _files(dataset):
        if rows is None:
            records = read_records(dataset / file)  # nothing, but perhaps with types
        else:
            unique = partial(_unique, rows=rows, originals=originals, reason=rule.reason)
            records = Stream(unique, Tally("near_dedup"))
        write_records(_target(file, out), records)
    if not any(out.iterdir()):  # the shard's file was not data, and a step has to keep something
        (out / "empty").mkdir()


def main() -> None:
    variables = os.environ
    dataset, rule = Path(variables["dataset"]), similarity(float(variables["threshold"]))
    if sys.argv[1] == "sign":
        sign(dataset, variables["FLAKEMILL_PLACE"], variables["key"], rule, Path())
    else:
        filter_shard(
            dataset, Path(variables["FLAKEMILL_MATCHES"]), variables["FLAKEMILL_SHARD"], rule, Path()
        )


if __name__ == "__main__":
    log.run_main(main)
