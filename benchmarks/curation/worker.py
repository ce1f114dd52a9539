"""Times one library on one task, in that library's own environment: `worker.py TASK LIBRARY JOB.json`.

A contender takes the texts and the evaluation items, does its set-up, and returns the work to time.
"""

import json
import os
import sys
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

Work = Callable[[], object]
CORES = len(os.sched_getaffinity(0))


def in_processes(handle: Callable[[Any], object], items: list[Any]) -> Work:
    """For libraries that use one core: a process for each core, with an even share of the text."""

    def work() -> None:
        children = []
        for core in range(1, CORES):
            if not (child := os.fork()):
                deque(map(handle, items[core::CORES]), 0)
                os._exit(0)
            children.append(child)
        deque(map(handle, items[::CORES]), 0)
        for child in children:
            os.waitpid(child, 0)

    return work


def write_lines(path: Path, rows: list[dict[str, object]]) -> str:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def flakemill(task: str, texts: list[str], items: list[str]) -> Work:
    import flakemill as ours

    records = [{"text": text} for text in texts]
    operation = {
        "fineweb": lambda: ours.keep_quality(records, "fineweb"),
        "gopher": lambda: ours.keep_quality(records, "gopher"),
        "near_dedup": lambda: ours.near_dedup(records),
        "decontaminate": lambda: ours.decontaminate(records, items),
        "redact": lambda: ours.redact(records),
    }[task]
    return lambda: deque(operation(), 0)


def datatrove(task: str, texts: list[str], items: list[str]) -> Work:
    from datatrove.data import Document
    from datatrove.pipeline import filters

    chain = [
        filters.GopherRepetitionFilter(),
        filters.GopherQualityFilter(),
        filters.C4QualityFilter(filter_no_terminal_punct=False),
        filters.FineWebQualityFilter(),
    ]

    def judge(text: str) -> bool:
        document = Document(text, "")
        return all(step.filter(document) is True for step in chain)

    return in_processes(judge, texts)


def dolma(task: str, texts: list[str], items: list[str]) -> Work:
    # With this folder present, importing dolma downloads nothing.
    Path("tokenizers/punkt/PY3").mkdir(parents=True, exist_ok=True)
    os.environ["NLTK_DATA"] = str(Path.cwd())
    from dolma import TaggerRegistry
    from dolma.core.data_types import Document

    tagger = TaggerRegistry.get("gopher_v2" if task == "gopher" else "pii_regex_with_counts_fast_v2")()
    return in_processes(tagger.predict, [Document(source="", version="", id="", text=text) for text in texts])


def datafog(task: str, texts: list[str], items: list[str]) -> Work:
    import datafog_core

    return in_processes(datafog_core.scan, texts)


def daft(task: str, texts: list[str], items: list[str]) -> Work:
    from daft import col, from_pydict
    from daft.functions import lower, minhash

    frame = from_pydict({"text": texts}).into_batches(len(texts) // (4 * CORES) + 1).collect()
    signature = minhash(lower(col("text")), num_hashes=112, ngram_size=5, hash_function="xxhash")
    return lambda: frame.select(signature).collect()


def decon(task: str, texts: list[str], items: list[str]) -> Work:
    from decon import Config, detect

    folder = Path(str(len(texts))).absolute()
    labels = [{"eval_instance_index": n, "doc_id": n, "fingerprint": f"{n:016x}"} for n in range(len(items))]
    questions = [
        {"eval_key": "chat", "split": "test", "question": item, **label}
        for item, label in zip(items, labels, strict=True)
    ]
    write_lines(folder / "items/0.jsonl", questions)
    for core in range(CORES):
        write_lines(folder / f"texts/{core}.jsonl", [{"text": text} for text in texts[core::CORES]])
    return lambda: detect(Config(*(str(folder / name) for name in ("texts", "items", "report"))))


def seconds(work: Work, rounds: int) -> float:
    """The least of some rounds: processor time on one core, and elapsed time on more."""
    clock, times = time.process_time if CORES == 1 else time.perf_counter, []
    for _ in range(rounds):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def main(task: str, library: str, job_file: str) -> None:
    job = json.loads(Path(job_file).read_bytes())
    contender = {one.__name__: one for one in (flakemill, datatrove, dolma, datafog, daft, decon)}[library]
    # One short text loads what is loaded on first use, and shows what indexing the items costs.
    idle = contender(task, ["This text is only a start."], job["items"])
    indexing = seconds(idle, job["rounds"])
    spent = seconds(contender(task, job["texts"], job["items"]), job["rounds"])
    print("\n" + json.dumps(spent - indexing * (task == "decontaminate")))


if __name__ == "__main__":
    main(*sys.argv[1:])
