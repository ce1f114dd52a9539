"""Runs contenders in turn, each time in a fresh process, and checks that they agree."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks._process import run_pinned
from benchmarks.tokenizers_suite.builds import PEERS, build_of
from benchmarks.tokenizers_suite.corpora import Corpora
from benchmarks.tokenizers_suite.families import GPT2, model_files

Result = dict[str, Any]

# A peer that takes this many times as long as another cannot be the fastest, and is not run again.
HOPELESS = 3
# With a family other than GPT-2's, only this peer has to load the file and give our ids.
ORACLE = "tokenizers 1.0"


@dataclass(frozen=True)
class Job:
    contender: str
    task: str
    corpus: str
    threads: int = 1
    options: dict[str, Any] = field(default_factory=dict)
    family: str = GPT2

    def work(self) -> str:
        """The same for jobs whose ids or merges have to be the same."""
        options = "".join(f", {name}={value}" for name, value in self.options.items() if name != "copies")
        return f"{self.task} {self.corpus} with {self.family}{options}"


class Track:
    def __init__(self, corpora: Corpora, folder: Path, rounds: int) -> None:
        self.rounds = rounds
        self.corpus = cache(corpora.__getitem__)
        self.differences: list[str] = []
        self.remarks: list[str] = []
        self.models = cache(lambda family: model_files(family, corpora))
        self._build = cache(lambda name: build_of(name, folder))
        self._first_seen: dict[str, tuple[str, str]] = {}

    def race(self, jobs: Sequence[Job], *, most_rounds: int | None = None, times: int = 1) -> list[Result]:
        """The fastest run of each job. The order turns from round to round; `times` multiplies the rounds."""
        print(f"running: {jobs[0].work()}", file=sys.stderr, flush=True)
        for job in jobs:  # so that nothing is installed or compiled between two measurements
            self._build(job.contender)
            self.corpus(job.corpus)
            self.models(job.family)
        runs: list[list[Result]] = [[] for _ in jobs]
        for turn in range(times * min(self.rounds, most_rounds or self.rounds)):
            for step in range(len(jobs)):
                number = (turn + step) % len(jobs)
                if not (turn and self._is_hopeless(number, jobs, runs)):
                    runs[number].append(self._run(jobs[number], again=turn > 0))
        return [min(results, key=lambda result: result["seconds"]) for results in runs]

    @staticmethod
    def _is_hopeless(number: int, jobs: Sequence[Job], runs: list[list[Result]]) -> bool:
        best = {
            other: min(result["seconds"] for result in runs[other])
            for other, job in enumerate(jobs)
            if job.contender in PEERS and job.threads == jobs[number].threads
        }
        return number in best and best[number] > HOPELESS * min(best.values())

    def _run(self, job: Job, *, again: bool) -> Result:
        build = self._build(job.contender)
        # Getting a batch's ids out of some peers takes longer than encoding it, so that is done once.
        unchecked = again and job.task == "encode" and job.contender in PEERS
        lenient = job.family != GPT2 and job.contender in PEERS and job.contender != ORACLE
        message = {
            "library": build.library,
            "task": job.task,
            "corpus": str(self.corpus(job.corpus).path),
            "model": str(self.models(job.family)[job.contender == "sentencepiece"]),
            "options": job.options
            | ({"check": False} if unchecked else {})
            | ({"may_refuse": True} if lenient else {}),
        }
        command = [build.python, "-m", "benchmarks.tokenizers_suite.worker", json.dumps(message)]
        # NumPy's idle BLAS threads would spin for a while on the cores being measured.
        env = build.env | {"OPENBLAS_NUM_THREADS": "1"}
        result: Result = run_pinned(command, cores=job.threads, env=env).json()
        if "digest" in result:
            self._compare(job, result["digest"], self.remarks if lenient else self.differences)
        if "refused" in result and (remark := f"{job.contender} refuses {job.family}") not in self.remarks:
            self.remarks.append(remark)
        return result

    def _compare(self, job: Job, digest: str, findings: list[str]) -> None:
        first, expected = self._first_seen.setdefault(job.work(), (job.contender, digest))
        difference = f"{job.work()}: {job.contender} differs from {first}"
        if digest != expected and difference not in findings:
            findings.append(difference)
