"""The two stages that read a shard's records: `python -m flakemill.corpus.dedup.shard sign` or `filter`.

Each is the command of an ordinary step, whose variables say what to do.
"""

import os
import sys
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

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
from flakemill.formats.batch import Batch
from flakemill.formats.compression import COMPRESSIONS
from flakemill.formats.listing import find_data
from flakemill.formats.names import format_of
from flakemill.formats.origins import Source, base_of, unpack
from flakemill.records import read_records, write_records
from flakemill.records.accounts.counts import OperationCounts
from flakemill.records.stream import Judging, Stream, batches_of
from flakemill.records.verdicts import Verdicts


def _files(dataset: Path) -> Iterator[tuple[Path, Iterator[Batch] | None]]:
    """Each data file's path in the shard, with any batches. Read as one, they get partition columns."""
    groups = groupby(batches_of(read_records(dataset, split="all")), lambda batch: unpack(batch.origin(0))[0])
    source, batches = next(groups, (None, iter(())))
    for file in find_data(dataset, split="all"):
        has_rows = source is not None and source.file == str(file.path.parent.resolve() / file.path.name)
        yield file.path.relative_to(dataset), batches if has_rows else None
        if has_rows:
            source, batches = next(groups, (None, iter(())))


def sign(dataset: Path, place: str, key: str, rule: Similarity, out: Path) -> None:
    """`place` is where the shard's files lie within the whole source."""
    segments: list[Segment] = []
    for file, batches in _files(dataset):
        for signatures, lines in _signed(batches or iter(()), key, rule):
            segments.append(Segment(str(len(segments)), place + str(file), len(lines)))
            write_segment(str(out / segments[-1].stem), signatures, lines, rule)
    write_listing(out, segments)


def _signed(batches: Iterator[Batch], key: str, rule: Similarity) -> Iterator[tuple[Any, Any]]:
    """The signatures and the lines of each segment."""
    parts, room = [], RECORDS_IN_A_SEGMENT
    for batch in batches:
        signatures, lines = rule.sign(batch, key), np.array([unpack(origin)[1] for origin in batch.origins])
        while len(lines):
            parts.append((signatures[:room], lines[:room]))
            signatures, lines, room = signatures[room:], lines[room:], max(room - len(lines), 0)
            if not room:
                yield np.concatenate([it[0] for it in parts]), np.concatenate([it[1] for it in parts])
                parts, room = [], RECORDS_IN_A_SEGMENT
    if parts:
        yield np.concatenate([it[0] for it in parts]), np.concatenate([it[1] for it in parts])


def _originals(matches: Path, shard: str) -> Iterator[int | None]:
    """For each record of the shard, the packed origin of the record that it copies."""
    segments = read_listing(matches)
    for number, segment in enumerate(segments):
        if segment.shard == shard:
            copies = zip(*np.load(matches / f"{number}.npy").tolist(), strict=True)
            found = {
                row: base_of(Source(f"source/{segments[home].file}")) + line for row, home, line in copies
            }
            yield from map(found.get, range(segment.count))


def _unique(batches: Iterator[Batch], originals: Iterator[int | None], reason: str) -> Judging:
    for batch in batches:
        verdicts = Verdicts(batch)
        for row in range(len(batch)):
            if (original := next(originals)) is not None:
                verdicts.drop(row, reason, other=original)
        yield verdicts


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
    for file, batches in _files(dataset):
        if batches is None:
            records = read_records(dataset / file)  # nothing, but perhaps with types
        else:
            records = Stream(partial(_unique, batches, originals, rule.reason), OperationCounts("near_dedup"))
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
