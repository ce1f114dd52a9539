"""`extract_text` beside trafilatura as FineWeb calls it: how right each is, and how fast on one core."""

import argparse
import json
import lzma
import re
import sys
from collections import Counter
from pathlib import Path
from statistics import fmean, harmonic_mean
from typing import Any

from benchmarks._peers import add_common_options, peer_python
from benchmarks._process import BenchmarkError, run_pinned

WORKER = Path(__file__).with_name("worker.py")
PEER = ["trafilatura==2.4.0"]
Page = dict[str, Any]


def runs_of_four(text: str) -> Counter[tuple[str, ...]]:
    words = re.findall(r"\w+", text)
    return Counter(tuple(words[at : at + 4]) for at in range(max(len(words) - 3, min(len(words), 1))))


def articles_f1(pages: list[Page], texts: list[str]) -> float:
    """Of the mean precision and the mean recall, by runs of four words."""
    pairs = [
        (runs_of_four(page["text"]), runs_of_four(text)) for page, text in zip(pages, texts, strict=True)
    ]
    precision = fmean((true & found).total() / found.total() for true, found in pairs if found)
    return harmonic_mean([precision, fmean((true & found).total() / true.total() for true, found in pairs)])


def snippets_f1(pages: list[Page], texts: list[str]) -> float:
    """Each page has passages that its text must be `with`, and others that it must be `without`."""
    right, wrong = (
        sum(
            " ".join(passage.split()) in " ".join(text.split())
            for page, text in zip(pages, texts, strict=True)
            for passage in page[kind]
        )
        for kind in ("with", "without")
    )
    return harmonic_mean([right / (right + wrong), right / sum(len(page["with"]) for page in pages)])


SETS = {"articles": articles_f1, "snippets": snippets_f1}


def read_pages(path: Path) -> list[Page]:
    if not path.exists():
        raise BenchmarkError(f"{path} is missing; give --data")
    with lzma.open(path) as lines:
        return list(map(json.loads, lines))


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./mill bench extraction", description=__doc__)
    add_common_options(parser)
    options = parser.parse_args(arguments)
    ours = Path(sys.executable)
    pythons = {
        "trafilatura": peer_python("trafilatura", PEER, options.peers),
        "flakemill": ours,
        "lexbor": ours,
    }
    for name, f1 in SETS.items():
        path = options.data / f"web/{name}.jsonl.xz"
        pages, rates = read_pages(path), {}
        megabytes = sum(len(page["html"].encode()) for page in pages) / 1e6
        print(f"{name}: {len(pages)} pages, {megabytes:.1f} MB\n  {'':12}    F1    MB/s  as fast")
        for library, python in pythons.items():
            command = [python, "-P", WORKER, library, path]
            result = run_pinned(command, cores=1, env={"NIX_BUILD_CORES": "1"}).json()
            rates[library] = megabytes / result["seconds"]
            quality = "parse" if library == "lexbor" else f"{f1(pages, result['texts']):.3f}"
            print(
                f"  {library:12} {quality} {rates[library]:7.1f} {rates[library] / rates['trafilatura']:8.1f}"
            )
    return 0
