"""`flakemill trace` on a source and five steps: four that rewrite its records, and one that encodes them.

The files are in the page cache. Each figure is the best of three runs, and includes evaluating the flake.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from benchmarks._peers import add_common_options
from benchmarks._process import ROOT, BenchmarkError, Run, run_pinned
from benchmarks.corpus import FLAKEMILL, remove_from_store
from benchmarks.curation import read_texts
from flakemill import BPETokenizer, open_result, write_records

SHARDS = 4
PHRASE = "the mill at the end of the lane"
RECORD_STEPS = {
    "long": "keep(records, lambda it: len(it['text']) > 200, 'too short')",
    "unique": "dedup(records, 'text')",
    "sized": "transform(records, lambda it: {'length': len(it['text'])})",
    "short": "keep(records, lambda it: it['length'] < 100_000, 'too long')",
}
START = "import os\nfrom flakemill import *\nrecords = read_records(os.environ['dataset'])\n"
ENCODE = "with TokenWriter('out', Tokenizer('tokenizer.json')) as it:\n    it.add_records(records)\n"
READ = "import sys, flakemill\nfor path in sys.argv[1:]:\n    for _ in flakemill.read_records(path): pass"


def pages(texts: list[str], shard: int, size: float, nonce: str) -> Iterator[dict[str, Any]]:
    """Of about 2 kB each. The last of the last shard is the one to find, so that no search ends early."""
    whole = "\n".join(texts)
    for number in count():
        start = number * 2000 % len(whole)
        text = f"{whole[start : start + 2000]} {nonce} {shard} {number}"
        yield {"id": f"page-{shard}-{number:07}", "text": text}
        if (size := size - len(text.encode())) < 0:
            break
    if shard == SHARDS - 1:
        yield {"id": f"page-{shard}-{number + 1:07}", "text": f"{whole[:2000]} {PHRASE}"}


def write_project(project: Path, data: Path, format: str, texts: list[str]) -> None:
    subprocess.run(["git", "init", "-q", project], check=True)
    (project / "flake.nix").write_text("{ }")
    datasets = f"raw = {{ {run_pinned([*FLAKEMILL, 'pin', data], cwd=project).stdout} }};"
    scripts = {name: f"write_records('out.{format}', {work})" for name, work in RECORD_STEPS.items()}
    before = "raw"
    for name, script in (scripts | {"tokens": ENCODE}).items():
        (project / name).mkdir()
        (project / name / "run.py").write_text(START + script)
        options = (
            f'shards = "files"; directoryPath = ./{name}; commands = "python run.py"; drop = [ "out.*" ];'
        )
        datasets += f'{name} = {{ src.from = "{before}"; prepare = {{ {options} }}; }};'
        before = name
    tokenizer = BPETokenizer()
    tokenizer.train(texts[:200], vocab_size=8192)
    tokenizer.save(project / "tokens/tokenizer.json")
    (project / "flake.nix").write_text(
        f'{{ inputs.flakemill.url = "git+file://{ROOT}"; outputs = {{ flakemill, ... }}: '
        f'flakemill.lib.mkFlake {{ toolchain = "locked"; datasets = {{ {datasets} }}; }}; }}'
    )
    subprocess.run(["git", "add", "."], cwd=project, check=True)


def best(command: Sequence[str | Path], project: Path, runs: int = 3) -> Run:
    return min((run_pinned(command, cores=2, cwd=project) for _ in range(runs)), key=lambda run: run.seconds)


def measure(project: Path, data: Path) -> bool:
    def show(label: str, run: Run, remark: str) -> None:
        print(
            f"{label:28} {run.seconds:8.2f} {run.cpu_seconds:8.2f} {run.peak_mb:8.0f}  {remark}", flush=True
        )

    def traced(*question: str) -> tuple[Run, Any]:
        run = best([*FLAKEMILL, "trace", "tokens", "--json", *question], project)
        (way,) = json.loads(run.stdout)["records"]
        if not way["in_result"] or len(way["steps"]) != len(RECORD_STEPS) + 2:
            raise BenchmarkError(f"trace {question[0]} did not find the record in every step")
        return run, way

    print(f"{'':28}  seconds      CPU  peak MB")
    folders = [data, *(open_result(name, flake=project).path for name in RECORD_STEPS)]
    read = best([sys.executable, "-c", READ, *folders], project, 1)
    show("reading every step's records", read, "")
    show("reading the source alone", best([sys.executable, "-c", READ, data], project, 1), "")
    by_text, way = traced("--text", PHRASE)
    (document,) = way["steps"][-1]["documents"]
    runs = {
        "--text": (by_text, read.seconds),
        "--id": (traced("--id", way["id"])[0], 2),
        "--token": (traced("--token", f"{document['file']}:{document['start']}")[0], 2),
    }
    for option, (run, target) in runs.items():
        show(f"trace {option}", run, f"target {target:.1f} s and 500 MB")
    return all(run.seconds <= target and run.peak_mb < 500 for run, target in runs.values())


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./mill bench trace", description=__doc__)
    parser.add_argument("--megabytes", type=float, default=1000)
    parser.add_argument("--formats", nargs="+", choices=["jsonl", "parquet"], default=["jsonl", "parquet"])
    add_common_options(parser)
    options = parser.parse_args(arguments)
    texts = read_texts(options.data / "text/english.jsonl.xz")
    for format in options.formats:
        with tempfile.TemporaryDirectory() as scratch:
            project, data = Path(scratch, "project"), Path(scratch, "data")
            for shard in range(SHARDS):
                records = pages(texts, shard, options.megabytes * 1e6 / SHARDS, Path(scratch).name)
                write_records(data / f"part-{shard}.{format}", records)
            write_project(project, data, format, texts)
            build = [*FLAKEMILL, "build", "--no-link", "--max-jobs", "2"]
            raw = run_pinned([*build, "raw"], cwd=project).stdout.strip()
            try:
                run_pinned([*build, "tokens"], cwd=project)
                print(f"{options.megabytes:,.0f} MB of text as .{format}, in {SHARDS} shards")
                print("All targets are met.\n" if measure(project, data) else "A target is missed.\n")
            finally:
                remove_from_store(project, raw, f".{format}")
    return 0
