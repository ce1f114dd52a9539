"""What is measured, and the target that each figure is held to."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from benchmarks.tokenizers_suite.builds import BY_NIX, FAMILY_PEERS, OURS, TRAINERS, UNGUARDED
from benchmarks.tokenizers_suite.corpora import MAIN
from benchmarks.tokenizers_suite.race import Job, Track

THREADS = {1: "1 thread", 2: "2 threads"}
TRAINED_SIZES = [1024, 32768]
LONG_WORDS = {"random": "random letters", "repeated": "one letter"}


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    other: str
    ratio: float
    least: float | None = None
    most: float | None = None

    @property
    def met(self) -> bool:
        return (self.least is None or self.ratio >= self.least) and (
            self.most is None or self.ratio <= self.most
        )


@dataclass
class Bench:
    """The choices of a run, and the figures of every contender for the chart."""

    track: Track
    peers: Sequence[str]
    corpora: Sequence[str]  # those that the user chose, if any
    families: Sequence[str]
    speeds: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # MB/s on 1 and 2 threads
    training: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # seconds

    def speed(self, corpus: str, result: dict[str, Any]) -> float:
        return float(self.track.corpus(corpus).megabytes / result["seconds"])


def duration(seconds: float) -> str:
    scale, unit = next((pair for pair in [(1, "s"), (1e3, "ms")] if seconds * pair[0] >= 1), (1e6, "µs"))
    return f"{seconds * scale:.3g} {unit}"


def encoding(bench: Bench) -> Iterator[Row]:
    names, ratios = [OURS, *bench.peers], []
    for corpus in bench.corpora or MAIN:
        jobs = [Job(name, "encode", corpus, threads) for threads in THREADS for name in names]
        label = Path(corpus).name
        speeds = bench.speeds[label] = {name: [] for name in names}
        for job, result in zip(jobs, bench.track.race(jobs), strict=True):
            speeds[job.contender].append(bench.speed(corpus, result))
        for column, threads in enumerate(THREADS.values()):
            ours = speeds[OURS][column]
            best, peer = max((speeds[name][column], name) for name in bench.peers)
            ratios.append(ours / best)
            yield Row(
                f"Encode {label}, {threads}", f"{ours:.0f} MB/s", f"{peer}: {best:.0f} MB/s", ours / best, 1
            )
    yield Row(f"Geometric mean of those {len(ratios)}", "", "", geometric_mean(ratios), 1.5)


def families(bench: Bench) -> Iterator[Row]:
    ratios = []
    for family, corpus in product(bench.families, bench.corpora or ["English part", "multilingual part"]):
        has_own_format = bench.track.models(family)[1] is not None
        peers = [name for name in FAMILY_PEERS if name != "sentencepiece" or has_own_format]
        jobs = [
            Job(name, "encode", corpus, count, family=family) for count in THREADS for name in [OURS, *peers]
        ]
        speeds = iter([bench.speed(corpus, result) for result in bench.track.race(jobs)])
        for threads in THREADS.values():
            ours = next(speeds)
            best, peer = max((next(speeds), name) for name in peers)
            ratios.append(ours / best)
            work = f"{family}, {Path(corpus).name.removesuffix(' part')}, {threads}"
            yield Row(work, f"{ours:.0f} MB/s", f"{peer}: {best:.0f} MB/s", ours / best, 1)
    yield Row(f"Geometric mean of those {len(ratios)}", "", "", geometric_mean(ratios), 2.5)


def long_words(bench: Bench) -> Iterator[Row]:
    for family, (kind, letters) in product(bench.families, LONG_WORDS.items()):
        small, large = (Job(OURS, "encode", f"{kind} {size}", family=family) for size in (10**5, 10**6))
        yield _growth(bench, f"{family}, 1 MB word of {letters}", small, large, 20)


def two_threads(bench: Bench) -> Iterator[Row]:
    results = bench.track.race([Job(OURS, "encode", "English", threads) for threads in THREADS])
    one, two = (bench.speed("English", result) for result in results)
    yield Row(
        "Encode English, 2 threads against 1", f"{two:.0f} MB/s", f"1 thread: {one:.0f} MB/s", two / one, 1.6
    )


def training(bench: Bench) -> Iterator[Row]:
    names = [OURS, *TRAINERS]
    for size in TRAINED_SIZES:
        results = bench.track.race([Job(name, "train", "English", 2, {"size": size}) for name in names])
        work = f"Train {size:,} tokens"
        bench.training[work] = {
            name: [result["seconds"]] for name, result in zip(names, results, strict=True)
        }
        (ours, our_peak), (theirs, their_peak) = ((run["seconds"], run["peak_mb"]) for run in results[:2])
        peer = names[1]
        yield Row(f"{work}, 2 threads", duration(ours), f"{peer}: {duration(theirs)}", theirs / ours, 2)
        yield Row(
            f"{work}, peak memory",
            f"{our_peak:.0f} MB",
            f"{peer}: {their_peak:.0f} MB",
            their_peak / our_peak,
            1,
        )


def calls(bench: Bench) -> Iterator[Row]:
    cases: list[tuple[str, str, str, dict[str, Any]]] = [
        ("One `encode` call on a sentence", "encode_each", "sentences", {}),
        ("`decode` 400 documents from lists", "decode", "English sample", {"arrays": False}),
        ("`decode` them from arrays, where taken", "decode", "English sample", {"arrays": True}),
        ("Load GPT-2's file", "load", "sentences", {}),
    ]
    for work, task, corpus, options in cases:
        jobs = [Job(name, task, corpus, 2, options) for name in [OURS, *bench.peers]]
        ours, *others = (result["seconds"] for result in bench.track.race(jobs))
        best, peer = min(zip(others, bench.peers, strict=True))
        yield Row(work, duration(ours), f"{peer}: {duration(best)}", best / ours, 1)


def built_by_nix(bench: Bench) -> Iterator[Row]:
    cases: list[tuple[str, str, dict[str, Any]]] = [
        ("encode English", "encode", {}),
        ("train 32,768 tokens", "train", {"size": 32768}),
    ]
    for work, task, options in cases:
        jobs = [Job(name, task, "English", 1, options) for name in [BY_NIX, OURS]]
        by_nix, by_pip = (result["seconds"] for result in bench.track.race(jobs, times=3))
        yield Row(
            f"Built by Nix: {work}", duration(by_nix), f"by pip: {duration(by_pip)}", by_pip / by_nix, 1 / 1.1
        )


def without_noexcept(bench: Bench) -> Iterator[Row]:
    corpus = "English sample"
    for threads, label in THREADS.items():
        jobs = [Job(name, "encode", corpus, threads) for name in [OURS, UNGUARDED]]
        ours, copy = (bench.speed(corpus, result) for result in bench.track.race(jobs, most_rounds=2))
        yield Row(
            f"Encode 400 documents, {label}",
            f"{ours:.0f} MB/s",
            f"no `noexcept`: {copy:.1f} MB/s",
            ours / copy,
        )


def _growth(bench: Bench, work: str, small: Job, large: Job, most: float) -> Row:
    before, after = (result["seconds"] for result in bench.track.race([small, large]))
    return Row(work, duration(after), f"a tenth of it: {duration(before)}", after / before, most=most)


def scaling(bench: Bench) -> Iterator[Row]:
    # Ten times the input: linear is 10 and quadratic is 100. One word outgrows the processor's caches.
    for kind, letters in LONG_WORDS.items():
        for task, options in [("encode", {}), ("train", {"size": 4096})]:
            small, large = (Job(OURS, task, f"{kind} {size}", 1, options) for size in (10**5, 10**6))
            yield _growth(bench, f"1 MB word of {letters}: {task}", small, large, 20)
        bench.track.race([Job(bench.peers[0], "encode", f"{kind} {10**6}")], most_rounds=1)  # to compare ids
    for work, task, options in [("encode", "encode", {}), ("train", "train_on_stream", {"size": 32768})]:
        small, large = (Job(OURS, task, "English", 2, options | {"copies": copies}) for copies in (1, 10))
        yield _growth(bench, f"Ten times English: {work}", small, large, 15)
    (result,) = bench.track.race([Job(OURS, "fill_caches", "English", 2, {"copies": 10})], most_rounds=1)
    early, late = max(result["resident_mb"][:3]), max(result["resident_mb"])
    yield Row(
        "Memory after 10 corpora of new words",
        f"{late:.0f} MB",
        f"after 3: {early:.0f} MB",
        late / early,
        most=1.1,
    )


GROUPS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "encode": encoding,
    "families": families,
    "long-words": long_words,
    "threads": two_threads,
    "train": training,
    "nix": built_by_nix,
    "calls": calls,
    "scaling": scaling,
    "noexcept": without_noexcept,
}
