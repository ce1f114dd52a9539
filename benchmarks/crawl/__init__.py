"""The `crawl` recipe from WARC to token files, against the same stages in datatrove, on two cores.

Memory and CPU time count Nix and every builder, so Nix must run without a daemon.
"""

import argparse
import gzip
import json
import os
import secrets
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from statistics import linear_regression
from typing import Any

from benchmarks._peers import add_common_options, peer_python
from benchmarks._process import Run, run_pinned
from benchmarks.corpus import DATATROVE
from benchmarks.crawl.pages import BLOCKED, pages, write_crawl
from benchmarks.curation import read_texts
from flakemill import write_records
from flakemill.host.nix import store_paths

PEER = Path(__file__).with_name("with_datatrove.py")
PEER_PACKAGES = [
    *DATATROVE,
    "eldc==0.4.0",
    "fasteners==0.20",
    "fasttext-numpy2-wheel==0.9.2",
    "faust-cchardet==3.2.0",
    "nltk==3.10.4",
    "pyahocorasick==2.3.1",
    "python-magic==0.4.27",
    "tldextract==5.4.0",
    "trafilatura==2.4.0",
    "warcio==1.8.2",
]
STEPS = [
    *(f"crawl-{it}" for it in ("text", "unique", "lines", "scored", "best", "clean", "shuffled")),
    "crawl",
]
INPUTS = ["crawl-blocked", "crawl-model", "crawl-tests"]
BUILD = [sys.executable, "-m", "flakemill", "build", "--toolchain", "locked", "--no-link", "--max-jobs", "2"]
MADE_HERE = (".warc.gz", "quality.bin")
TARGET, MOST_MB = 25, 1000


def write_inputs(work: Path, python: Path, options: argparse.Namespace) -> None:
    texts = read_texts(options.data / "text/english.jsonl.xz")
    turns = read_texts(options.data / "chat/oasst1-en.jsonl")
    for name in INPUTS:
        (work / name).mkdir()
    (work / "crawl-blocked/domains.txt").write_text("\n".join(BLOCKED) + "\n")
    write_records(work / "crawl-tests/test.jsonl", [{"text": it} for it in turns if len(it.split()) >= 13])
    with (work / "labelled.txt").open("w") as file:
        for good, bad in zip(texts, turns, strict=False):
            print("__label__hq", *good[:500].split(), "\n__label__lq", *bad[:500].split(), file=file)
    run_pinned([python, "-I", PEER, "train", work])
    sizes = {"crawl-text": options.megabytes} | {f"part-{size}": size for size in options.parts}
    for name, megabytes in sizes.items():
        write_crawl(pages(options.data / "web", texts), work / name, megabytes, options.files)


def make_unseen(folder: Path) -> None:
    """A record of no content at each file's end, so that no store has the file or anything made of it."""
    for path in folder.iterdir():
        headers = f"WARC-Type: metadata\r\nWARC-Record-ID: <urn:{secrets.token_hex(8)}>\r\nContent-Length: 0"
        with path.open("ab") as file:
            file.write(gzip.compress(f"WARC/1.0\r\n{headers}\r\n\r\n\r\n\r\n".encode()))
            os.fsync(file.fileno())  # or the build would pay for writing it out


def build(step: str, work: Path) -> tuple[Run, Any]:
    used = {"crawl-text": 0, "crawl-blocked": 0, "crawl-model": 3, "crawl-tests": 5}
    sources = [f"--src={name}={work / name}" for name, first in used.items() if first <= STEPS.index(step)]
    run = run_pinned([*BUILD, step, "--json", *sources], cores=2)
    return run, json.loads(run.stdout)[0]


def remove_from_store(results: Iterable[str]) -> None:
    """The WARC files and all that was made of them, which would otherwise stay until a garbage collection."""
    run_pinned([*BUILD, "crawl"])  # only the last build is kept from deletion
    inputs = store_paths.query("requisites", store_paths.query("deriver", results))
    users = store_paths.query("referrers-closure", [path for path in inputs if path.endswith(MADE_HERE)])
    made = set(store_paths.query("outputs", (path for path in users if path.endswith(".drv"))))
    store_paths.delete([*users, *made - store_paths.missing(made)])


def show(name: str, seconds: float, cpu: float, peak_mb: float, note: str) -> None:
    print(f"{name:22} {seconds:8.1f} {cpu:8.1f} {peak_mb:8.0f}  {note}", flush=True)


def measure(step: str, label: str, work: Path) -> tuple[Run, str]:
    run, result = build(step, work)
    counts = result["manifest"]["counts"]
    note = ", ".join(f"{counts[it]:,} {it}" for it in ("rows", "documents", "tokens") if counts.get(it))
    show(label, run.seconds, run.cpu_seconds, run.peak_mb, note)
    return run, result["path"]


def measure_peer(megabytes: int, python: Path, tokenizer: Path, work: Path) -> Any:
    with tempfile.TemporaryDirectory(dir=work) as folder:
        env = {"HF_HOME": f"{folder}/hf", "HF_HUB_OFFLINE": "1"}
        command = [python, "-I", PEER, "run", work, work / f"part-{megabytes}", tokenizer]
        run = run_pinned(command, cores=2, cwd=Path(folder), env=env)
    counts = run.json()
    note = f"{counts['documents']:,} rows, {counts['tokens']:,} tokens"
    show(f"datatrove, {megabytes:,} MB", counts["seconds"], counts["cpu"], run.peak_mb, note)
    return counts


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./mill bench crawl", description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000, help="of HTML (default: %(default)s)")
    parser.add_argument("--parts", type=int, nargs=2, default=[30, 130], metavar="MB", help="for datatrove")
    parser.add_argument("--files", type=int, default=2)
    add_common_options(parser)
    options = parser.parse_args(arguments)
    python = peer_python("crawl-datatrove", PEER_PACKAGES, options.peers)
    # The toolchain, the packages and the tokenizer arrive before the clock starts.
    tokenizer = Path(run_pinned([*BUILD, "smollm2-tokenizer", "crawl"]).stdout.split()[0], "tokenizer.json")

    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        write_inputs(work, python, options)
        print(f"{'':22}  seconds      CPU  peak MB")
        make_unseen(work / "crawl-text")
        ours, whole = measure("crawl", f"flakemill, {options.megabytes:,} MB", work)
        make_unseen(work / "crawl-text")
        steps = [measure(step, f"  {step} alone", work) for step in STEPS]
        remove_from_store([whole, steps[-1][1]])
        parts = [measure_peer(size, python, tokenizer, work) for size in options.parts]

    # By the line through both parts, as scaling one would multiply what datatrove pays only once.
    seconds, cpu = (
        slope * options.megabytes + start
        for slope, start in (
            linear_regression(options.parts, [part[key] for part in parts]) for key in ("seconds", "cpu")
        )
    )
    print(
        f"datatrove would take {seconds:.0f} s for {options.megabytes:,} MB.\n"
        f"We are {seconds / ours.seconds:.1f} times as fast; target {TARGET}. "
        f"By CPU time it is {cpu / ours.cpu_seconds:.1f}.\n"
        f"Our largest process takes {ours.peak_mb:.0f} MB; target {MOST_MB:,}."
    )
    return 0
