"""Batches, token files and streams, each against its peer in the same run. The data is random."""

import argparse
import importlib.util
import json
import statistics
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks._process import BenchmarkError, run_pinned
from benchmarks.loaders import peers
from flakemill import (
    BPETokenizer,
    DataLoader,
    MemoryMappedTextDataset,
    TensorDataset,
    TokenArray,
    TokenWriter,
)

Row = tuple[str, bool | None]  # what to print, and whether its target, if it has one, was met
ROUNDS = 5

_OPEN = """
import sys, time
from flakemill import DataLoader, MemoryMappedTextDataset, TokenArray
times = [time.perf_counter()]
TokenArray.open(sys.argv[1])
times.append(time.perf_counter())
next(iter(DataLoader(MemoryMappedTextDataset(sys.argv[1], seq_len=1024, targets=True), 12, shuffle=True)))
print([times[1] - times[0], time.perf_counter() - times[1]])
"""
_STREAM = """
import sys, time
from flakemill import DataLoader, StreamingTokenDataset, Tokenizer
stream = StreamingTokenDataset(sys.argv[1], Tokenizer(sys.argv[2]), 1024, targets=True, shuffle=True)
start = time.process_time()
tokens = sum(x.numpy().size for x, _ in DataLoader(stream, 12))
print(tokens / (time.process_time() - start))
"""


def race(*contenders: Callable[[], object]) -> list[float]:
    """The median CPU seconds of each. They take turns, after one round that does not count."""
    seconds: list[list[float]] = [[] for _ in contenders]
    for _ in range(ROUNDS + 1):
        for run, times in zip(contenders, seconds, strict=True):
            start = time.process_time()
            run()
            times.append(time.process_time() - start)
    return [statistics.median(times[1:]) for times in seconds]


def random_texts(count: int, words: int) -> list[str]:
    """Made-up words, with the skewed frequencies of real ones."""
    random = np.random.default_rng(0)
    letters = np.array(list("etaoinshrdlucmfw"))
    vocabulary = np.array(["".join(random.choice(letters, random.integers(2, 9))) for _ in range(5000)])
    return [" ".join(row) for row in vocabulary[random.zipf(1.2, (count, words)) % len(vocabulary)].tolist()]


def tensor_batches() -> Iterator[Row]:
    random = np.random.default_rng(0)
    x, y = random.integers(0, 300, (2, 50_000, 16))
    for size in (32, 256):
        ours = DataLoader(TensorDataset(x, y), size, shuffle=True)
        theirs = peers.tensor_loader(x, y, size)
        a, b = race(lambda: deque(ours, 0), lambda: deque(theirs, 0))  # noqa: B023
        each = 1e6 / len(ours)
        line = f"TensorDataset, batches of {size}: {a * each:.1f} us, PyTorch {b * each:.0f} us"
        yield f"{line}: {b / a:.1f} times as fast (target: 10)", b / a >= 10


def token_files(folder: Path, gigabytes: float) -> Iterator[Row]:
    prefix, texts = folder / "large", random_texts(1000, 40)
    count = int(gigabytes * 1e9 / 2 / (statistics.mean(map(len, texts)) + 1)) + len(texts)
    with TokenWriter(prefix, BPETokenizer()) as writer:  # untrained, so each byte is an id
        writer.add(islice(cycle(texts), count))
    array = TokenArray.open(prefix)
    runs = [run_pinned([sys.executable, "-c", _OPEN, prefix]).json() for _ in range(3)]
    opened, served = (1e3 * statistics.median(times) for times in zip(*runs, strict=True))
    line = f"opening {array.ids.nbytes / 1e9:.2f} GB, {len(array):,} documents: {opened:.1f} ms"
    yield (
        f"{line}; as a dataset, with the first batch, {served:.1f} ms (target: 50)",
        max(opened, served) < 50,
    )

    batches = 500
    for size, length in ((12, 1024), (64, 256)):
        loader = DataLoader(MemoryMappedTextDataset(prefix, seq_len=length, targets=True), size, shuffle=True)
        ours, reopened, kept = race(
            lambda: deque(peers.as_torch(islice(loader, batches)), 0),  # noqa: B023
            *(peers.memmap_loop(f"{prefix}.bin", size, length, batches, reopen) for reopen in (True, False)),
        )
        yield (
            f"windows, {size} of {length}: {ours / batches * 1e6:.0f} us, nanoGPT's loop "
            f"{reopened / batches * 1e6:.0f} us: {reopened / ours:.1f} times as fast, "
            f"or {kept / ours:.1f} if it keeps its map open (target: 1)",
            ours < min(reopened, kept),
        )


def writing(folder: Path, tok: BPETokenizer, texts: list[str]) -> Iterator[Row]:
    texts = texts * 10

    def write(source: object) -> None:
        with TokenWriter(folder / "written", tok, threads=1) as writer:
            writer.add(source)

    column = pa.array(texts)
    alone, *written = race(
        lambda: tok.encode_batch(texts, threads=1),
        lambda: write(text for text in texts),
        lambda: write(column),
    )
    speeds = [f"{column.nbytes / 1e6 / seconds:.0f}" for seconds in (*written, alone)]
    yield "TokenWriter, MB/s: {} from a generator, {} from Arrow; encode_batch alone {}".format(*speeds), None

    records = [{"id": f"page-{number}", "text": text} for number, text in enumerate(texts)]

    def write_with_ids() -> None:
        with TokenWriter(folder / "written", tok, threads=1) as writer:
            writer.add_records(records)

    plain, with_ids = race(lambda: write(record["text"] for record in records), write_with_ids)
    yield (
        f"add_records takes {with_ids / plain:.2f} times as long as add (target: 1.1)",
        with_ids < 1.1 * plain,
    )


def streaming(folder: Path, tok: BPETokenizer, texts: list[str]) -> Iterator[Row]:
    tok.save(folder / "tokenizer.json")
    lines = "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()
    runs, copies = [], (4, 40)
    for count in copies:
        with (folder / "stream.jsonl").open("wb") as file:
            file.writelines([lines] * count)
        runs.append(
            run_pinned([sys.executable, "-c", _STREAM, folder / "stream.jsonl", folder / "tokenizer.json"])
        )
    peaks = " and ".join(
        f"{run.peak_mb:.0f} MB for {len(lines) * count / 1e6:.0f} MB"
        for run, count in zip(runs, copies, strict=True)
    )
    growth = runs[1].peak_mb / runs[0].peak_mb
    yield f"streaming memory: {peaks} of input: {growth:.2f} times (target: 1.1)", growth <= 1.1
    yield f"streaming speed: {runs[1].json() / 1e6:.0f} million tokens a second", None


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./mill bench loaders", description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=1, help="the token files' size (default: 1)")
    options = parser.parse_args(arguments)
    if importlib.util.find_spec("torch") is None:
        raise BenchmarkError("this suite compares with PyTorch; install the extra `torch`")
    texts, tok = random_texts(5000, 200), BPETokenizer()
    tok.train(texts, vocab_size=4096)
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for rows in (
            tensor_batches(),
            token_files(folder, options.gigabytes),
            writing(folder, tok, texts),
            streaming(folder, tok, texts),
        ):
            for line, met in rows:
                missed |= met is False
                print(line + (" MISSED" if met is False else ""), flush=True)
    return int(missed)
