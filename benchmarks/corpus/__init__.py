"""`shuffle`, `group`, `top` and `dedup` through `flakemill build`, against DuckDB, `datasets` and datatrove.

CPU time counts Nix and every builder, so Nix must run without a daemon.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from itertools import count, product
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks._peers import add_common_options, peer_python
from benchmarks._process import ROOT, BenchmarkError, Run, run_pinned
from benchmarks.curation import PEERS as CURATION_PEERS
from benchmarks.curation import read_texts
from benchmarks.records import PEERS as RECORDS_PEERS
from flakemill import read_records, write_records
from flakemill.host.builds.last_build import project_state
from flakemill.host.nix import store_paths, stores

PEER = Path(__file__).with_name("peers.py")
OPERATIONS = {
    "shuffle": "shuffle = { };",
    "group": 'group.key = "site";',
    "top": 'top = { by = "score"; share = 0.1; };',
    "lines": 'dedup.unit = "line";',
    "documents": "dedup = { };",
}
DATATROVE = [*CURATION_PEERS["datatrove"], "tokenizers==0.23.3", "orjson==3.13.0"]
DATATROVE_MEGABYTES = 2
FLAKEMILL = [sys.executable, "-m", "flakemill"]


class Timed(NamedTuple):
    run: Run
    cpu: float

    def __str__(self) -> str:
        return f"{self.run.seconds:8.1f} {self.cpu:8.1f} {self.run.peak_mb:8.0f}"


def timed(command: Sequence[str | Path], cwd: Path) -> Timed:
    os.sync()  # or this side would wait for what the last one wrote
    before = os.times()
    run = run_pinned(command, cores=2, cwd=cwd, env={"HF_HOME": str(cwd / "hf")})
    after = os.times()
    return Timed(
        run, after.children_user + after.children_system - before.children_user - before.children_system
    )


def write_corpus(texts: list[str], folder: Path, megabytes: float, shards: int) -> None:
    """The corpus in rounds, each with a made-up word after its common ones. Each page has a footer."""
    nonce = folder.parent.name  # so that no store has seen these files
    pages = enumerate((round_, text) for round_ in count() for text in texts)
    for shard in range(shards):
        records, size = [], 0
        while size < megabytes * 1e6 / shards:
            number, (round_, text) = next(pages)
            filler = "".join("bcdfghjklm"[int(digit)] + "o" for digit in str(round_))
            for word in ("the", "of", "and", "in", "to") if round_ else ():
                text = text.replace(f" {word} ", f" {word} {filler} ")
            site = f"site{number * 7919 % 1009}.example"
            text += f"\nAll rights belong to {site}."
            records.append(
                {"id": f"{nonce}-{number}", "site": site, "score": number * 0.618 % 1, "text": text}
            )
            size += len(text.encode())
        write_records(folder / f"part-{shard:05}.parquet", records)


def declare(project: Path, data: Path, rounds: int, *, as_if_large: bool) -> None:
    project.mkdir()
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    (project / "flake.nix").write_text("{ }")
    source = run_pinned([*FLAKEMILL, "pin", data], cwd=project).stdout
    source = re.sub(r"size = \d+;", "", source) if as_if_large else source
    # Under a new name, the same operation is built again.
    datasets = "".join(
        f'{name}-{round_} = {{ src.from = "raw"; {OPERATIONS[name]} }};\n'
        for name, round_ in product(OPERATIONS, range(rounds))
    )
    datasets += 'warm.prepare = { commands = "echo > o"; drop = [ "o" ]; };'
    (project / "flake.nix").write_text(
        f'{{ inputs.flakemill.url = "git+file://{ROOT}"; outputs = {{ flakemill, ... }}: '
        f'flakemill.lib.mkFlake {{ toolchain = "locked"; '
        f"datasets = {{ raw = {{ {source} }};\n{datasets} }}; }}; }}"
    )
    subprocess.run(["git", "add", "."], cwd=project, check=True)


def remove_from_store(project: Path, raw: str, suffix: str = ".parquet") -> None:
    """The pages and all that was made of them, which would otherwise stay until a garbage collection."""
    shutil.rmtree(project_state(project))  # with its roots
    pages = [path for path in store_paths.query("references", [raw]) if path.endswith(suffix)]
    fetchers = store_paths.query("references", store_paths.query("deriver", [raw]))
    users = store_paths.query(
        "referrers-closure", [*pages, *(it for it in fetchers if it.endswith(f"{suffix}.drv"))]
    )
    made = set(store_paths.query("outputs", (path for path in users if path.endswith(".drv"))))
    store_paths.delete([*users, *made - store_paths.missing(made)])


def measure(texts: list[str], megabytes: int, shards: int, options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        write_corpus(texts, work / "data", megabytes, shards)
        declare(work / "project", work / "data", options.rounds, as_if_large=options.as_if_large)
        build = [*FLAKEMILL, "build", "--no-link", "--max-jobs", "2"]
        print(f"{megabytes:,} MB in {shards} shards\n{'':22}  seconds      CPU  peak MB")
        # The files enter the store and the core is compiled before the clock starts.
        raw = run_pinned([*build, "raw", "warm"], cwd=work / "project").stdout.split()[0]
        ratios: dict[str, list[float]] = {}
        try:
            for round_, name in product(range(options.rounds), options.only):
                ours = timed([*build, f"{name}-{round_}"], work / "project")
                print(f"{name:22} {ours}", flush=True)
                for meaning, ratio in compare(name, ours, megabytes, texts, work, options):
                    ratios.setdefault(f"{name}: {meaning}", []).append(ratio)
        finally:
            remove_from_store(work / "project", raw)
    for meaning, each in ratios.items():
        print(f"{median(each):6.2f} ({min(each):.2f} to {max(each):.2f})  {meaning}")


def compare(
    name: str, ours: Timed, megabytes: int, texts: list[str], work: Path, options: argparse.Namespace
) -> Iterator[tuple[str, float]]:
    def peer(python: Path | str, task: str, data: Path, *more: str) -> Timed:
        with tempfile.TemporaryDirectory(dir=work) as folder:
            return timed([python, "-I", PEER, task, data, *more], Path(folder))

    if name in ("shuffle", "group"):
        python = peer_python("records", RECORDS_PEERS, options.peers)
        for gigabytes in 1, 2, 4, 8:  # it gets more only if it cannot finish with our limit
            label = f"  DuckDB, {gigabytes} GB"
            try:
                theirs = peer(python, f"duckdb_{name}", work / "data", str(gigabytes))
            except BenchmarkError as error:
                if "OutOfMemory" not in str(error):
                    raise
                print(f"{label:22} ran out of memory")
            else:
                print(f"{label:22} {theirs}")
                yield "times DuckDB's CPU; at most 2 is the target", ours.cpu / theirs.cpu
                break
    if name == "shuffle":
        theirs = peer(sys.executable, "datasets_shuffle", work / "data")
        print(f"{'  datasets':22} {theirs}")
        yield "times as fast as datasets; target 1", theirs.run.seconds / ours.run.seconds
    if name == "lines":
        python = peer_python("corpus-datatrove", DATATROVE, options.peers)
        write_corpus(texts, work / "small", DATATROVE_MEGABYTES, 1)
        write_records(work / "lines/pages.jsonl", read_records(work / "small"))
        theirs = peer(python, "datatrove_sentences", work / "lines")
        ratio = megabytes / ours.cpu / (DATATROVE_MEGABYTES / theirs.run.json()["cpu"])
        label = f"  datatrove, {DATATROVE_MEGABYTES} MB"
        print(f"{label:22} {theirs}")
        yield "times datatrove's MB in a CPU second; target 10", ratio


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./mill bench corpus", description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=["200x64", "2000x64"], metavar="MBxSHARDS")
    parser.add_argument("--only", nargs="+", choices=OPERATIONS, default=["shuffle", "group", "lines"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--as-if-large", action="store_true", help="in many tasks, as for over 4 GB")
    add_common_options(parser)
    options = parser.parse_args(arguments)
    if stores.uses_daemon():
        raise BenchmarkError("a daemon's CPU time cannot be measured. Run this as the store's owner")
    texts = read_texts(options.data / "text/english.jsonl.xz")
    for size in options.sizes:
        megabytes, shards = map(int, size.split("x"))
        measure(texts, megabytes, shards, options)
    return 0
