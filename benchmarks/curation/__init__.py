"""Each curation function from records to records, beside its fastest peers, on one core and on two."""

import argparse
import json
import lzma
import sys
import tempfile
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from benchmarks._peers import add_common_options, peer_python
from benchmarks._process import BenchmarkError, run_pinned

WORKER = Path(__file__).with_name("worker.py")
PEERS = {
    "datatrove": ["datatrove==0.10.1", "spacy==3.8.7", "xxhash==3.5.0", "regex==2025.9.18"],
    # Without the last four, pip searches for many minutes.
    "dolma": [
        "dolma==1.2.1",
        "boto3==1.28.17",
        "aiobotocore==2.5.4",
        "tokenizers==0.19.1",
        "huggingface-hub==0.36.2",
    ],
    "daft": ["daft==0.7.26"],
    "datafog": ["datafog-core==0.4.4"],
    "decon": ["decontaminate==0.3.0.post4"],
}
OUR_MEGABYTES = 20


class Race(NamedTuple):
    task: str
    peer: str
    megabytes: float  # so that the peer takes a few seconds
    rounds: int  # of the peer


RACES = [
    Race("fineweb", "datatrove", 0.6, 1),
    Race("gopher", "dolma", 2, 1),
    Race("near_dedup", "daft", 20, 3),
    Race("decontaminate", "decon", 20, 1),
    Race("redact", "datafog", 20, 2),
    Race("redact", "dolma", 20, 1),
]


def read_texts(path: Path) -> list[str]:
    """The `text` of each line, or each of its `messages`, without repeats."""
    if not path.exists():
        raise BenchmarkError(f"{path} is missing; give --data")
    with lzma.open(path) if path.suffix == ".xz" else path.open("rb") as lines:
        rows = [json.loads(line) for line in lines]
    texts = (
        [row["text"]] if "text" in row else [turn["content"] for turn in row["messages"]] for row in rows
    )
    return list(dict.fromkeys(text for some in texts for text in some))


def sample(texts: list[str], megabytes: float) -> list[str]:
    totals = accumulate(len(text.encode()) for text in texts)
    return texts[: 1 + sum(total < megabytes * 1e6 for total in totals)]


def rate(python: Path, task: str, library: str, cores: int, **job: object) -> float:
    """MB of UTF-8 a second."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "job.json").write_text(json.dumps(job))
        env = {"NIX_BUILD_CORES": str(cores), "RAYON_NUM_THREADS": str(cores), "DO_NOT_TRACK": "1"}
        command = [python, "-P", WORKER, task, library, "job.json"]
        seconds = run_pinned(command, cores=cores, env=env, cwd=Path(scratch)).json()
    return sum(len(text.encode()) for text in job["texts"]) / 1e6 / seconds


def run_race(race: Race, python: Path, texts: list[str], items: list[str], cores: int) -> None:
    texts = sample(texts, race.megabytes)
    if race.task == "decontaminate":
        texts[::10] = [f"{text}\n{items[n % len(items)]}" for n, text in enumerate(texts[::10])]
    # The filters keep nothing between records, so we may take a small sample many times over.
    copies = round(OUR_MEGABYTES / race.megabytes)
    ours = rate(
        Path(sys.executable), race.task, "flakemill", cores, texts=texts * copies, items=items, rounds=3
    )
    theirs = rate(python, race.task, race.peer, cores, texts=texts, items=items, rounds=race.rounds)
    print(
        f"{race.task:14} {cores:5} {ours:9.0f} {race.peer:>10} {theirs:7.2f} {ours / theirs:8.1f}", flush=True
    )


def main(arguments: list[str]) -> int:
    tasks = list(dict.fromkeys(race.task for race in RACES))
    parser = argparse.ArgumentParser(prog="./mill bench curation", description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=tasks, default=tasks)
    parser.add_argument("--cores", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--corpus", type=Path, help="JSON Lines with `text` (default: the English corpus)")
    parser.add_argument("--python312", default="python3.12", help="for decon, which has wheels for no other")
    add_common_options(parser)
    options = parser.parse_args(arguments)
    texts = read_texts(options.corpus or options.data / "text/english.jsonl.xz")
    # A shorter item, such as "Yes", would end our search of most texts early.
    items = [item for item in read_texts(options.data / "chat/oasst1-en.jsonl") if len(item.split()) >= 13]

    print(f"{'':14} cores  our MB/s {'peer':>10}    MB/s  as fast")
    status = 0
    for race in (race for race in RACES if race.task in options.tasks):
        try:
            base = options.python312 if race.peer == "decon" else sys.executable
            python = peer_python(f"curation-{race.peer}", PEERS[race.peer], options.peers, base)
            for cores in options.cores:
                run_race(race, python, texts, items, cores)
        except BenchmarkError as error:
            print(f"error: {race.task} was not compared with {race.peer}: {error}", file=sys.stderr)
            status = 1
    return status
