"""Read, `keep`, `dedup` and write, in CPU time beside DuckDB and Polars on one thread."""

import argparse
import json
import lzma
import sys
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks._peers import add_common_options, peer_python
from benchmarks._process import BenchmarkError, run_pinned

WORKER = Path(__file__).with_name("worker.py")
PEERS = ["duckdb==2.0.1", "polars==2.2.0"]
# For each format and predicate, the most times DuckDB's CPU that flakemill may take.
TARGETS = {"jsonl": {"function": 2.5}, "parquet": {"function": 4.5, "expression": 2}}
ONE_THREAD = {"POLARS_MAX_THREADS": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class Corpus(NamedTuple):
    title: str
    records: list[dict[str, Any]]
    rows: int
    field: str
    least: int

    def repeated(self, rows: int) -> Iterator[dict[str, Any]]:
        """Each copy's texts end in its number, so the share of duplicates stays that of the corpus."""
        for row in range(rows):
            copy, place = divmod(row, len(self.records))
            record = self.records[place]
            yield {name: f"{it} {copy}" if isinstance(it, str) else it for name, it in record.items()}


def corpora(data: Path, scale: float) -> list[Corpus]:
    if not (data / "snli").exists():
        raise BenchmarkError(f"{data / 'snli'} is missing; give --data")
    pairs = pq.read_table(data / "snli/plain_text").to_pylist()
    with lzma.open(data / "text/english.jsonl.xz") as lines:
        documents = list(map(json.loads, islice(lines, int(3810 * scale))))
    documents += documents[::10]
    return [
        Corpus("SNLI rows", pairs, int(550_000 * scale), "hypothesis", 20),
        Corpus("long documents", documents, len(documents), "text", 2000),
    ]


def write(path: Path, records: Iterator[dict[str, Any]]) -> None:
    if path.suffix == ".jsonl":
        with path.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
        return
    first = pa.Table.from_pylist(list(islice(records, 100_000)))
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        while more := list(islice(records, 100_000)):
            writer.write_table(pa.Table.from_pylist(more))


def keys_in(path: Path, field: str) -> list[str]:
    """Sorted, as DuckDB promises no order."""
    if path.suffix == ".parquet":
        return sorted(pq.read_table(path, columns=[field])[field].to_pylist())
    with path.open("rb") as lines:
        return sorted(json.loads(line)[field] for line in lines)


def race(corpus: Corpus, source: Path, python: Path, rounds: int) -> bool:
    """Whether flakemill met its targets."""
    targets = TARGETS[source.suffix[1:]]
    sides = [("duckdb", ""), ("polars", ""), *(("flakemill", it) for it in targets)]
    target = source.with_stem("result")
    best: dict[tuple[str, str], tuple[float, float]] = {}
    expected = None
    for number in range(rounds):
        for side in sides:
            arguments = [WORKER, *side, source, target, corpus.field, str(corpus.least)]
            run = run_pinned(
                [sys.executable if side[1] else python, "-P", *arguments], cores=1, env=ONE_THREAD
            )
            best[side] = min(best.get(side, (run.json(), run.peak_mb)), (run.json(), run.peak_mb))
            if number == 0:
                keys = keys_in(target, corpus.field)
                expected = expected or keys
                if keys != expected:
                    raise BenchmarkError(f"{side[0]} kept other records than DuckDB")
    print(f"{corpus.rows:,} {corpus.title}, {source.suffix[1:]}, {source.stat().st_size / 1e6:.0f} MB")
    for side, (seconds, peak) in best.items():
        ratio = seconds / best[sides[0]][0]
        name = ", ".join(filter(None, side))
        target_note = f"  (target: {targets[side[1]]})" if side[1] else ""
        print(f"  {name:27} {seconds:6.2f} s of CPU {ratio:5.2f} times DuckDB's {peak:6.0f} MB{target_note}")
    return all(best["flakemill", it][0] <= most * best[sides[0]][0] for it, most in targets.items())


def memory(corpus: Corpus, source: Path) -> None:
    peaks = []
    for times in 1, 10:
        write(source, corpus.repeated(times * corpus.rows))
        arguments = [
            "flakemill",
            "function",
            source,
            source.with_stem("result"),
            corpus.field,
            str(corpus.least),
        ]
        peaks.append(run_pinned([sys.executable, "-P", WORKER, *arguments], cores=1, env=ONE_THREAD).peak_mb)
    growth = (peaks[1] - peaks[0]) * 1e6 / (9 * corpus.rows)
    print(
        f"  at ten times the input: {peaks[0]:.0f} MB became {peaks[1]:.0f}, {growth:.0f} bytes a row",
        flush=True,
    )


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./mill bench records", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="runs of each, of which the fastest counts (3)")
    parser.add_argument("--scale", type=float, default=1, help="the size of the inputs (1)")
    parser.add_argument("--memory", action="store_true", help="also measure memory at ten times the input")
    add_common_options(parser)
    options = parser.parse_args(arguments)
    python = peer_python("records", PEERS, options.peers)
    is_met = True
    for corpus in corpora(options.data, options.scale):
        for suffix in TARGETS:
            with tempfile.TemporaryDirectory() as scratch:
                source = Path(scratch, f"source.{suffix}")
                write(source.with_stem("small"), corpus.repeated(20))
                write(source, corpus.repeated(corpus.rows))
                is_met &= race(corpus, source, python, options.rounds)
                if options.memory:
                    memory(corpus, source)
    return 0 if is_met else 1
