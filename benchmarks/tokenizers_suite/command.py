"""The suite's options and its report."""

import argparse
import os
import platform
import re
import sys
from pathlib import Path
from typing import Any

from benchmarks._peers import add_common_options
from benchmarks._process import ROOT
from benchmarks.tokenizers_suite import chart
from benchmarks.tokenizers_suite.builds import ENCODERS, PEERS
from benchmarks.tokenizers_suite.corpora import MAIN, Corpora
from benchmarks.tokenizers_suite.families import FAMILIES
from benchmarks.tokenizers_suite.race import Track
from benchmarks.tokenizers_suite.rows import GROUPS, Bench, Row
from flakemill._files import atomic_write

PAGE = ROOT / "docs" / "reference" / "speed.md"
FIGURES = re.compile(r"(?s)(?<=<!-- figures -->\n).*?(?=<!-- end of figures -->)")


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./mill bench tokenizers",
        description="Time our tokenizer beside its peers. Exits with 1 if any ids or merges differ.",
    )
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "NAME"}
    parser.add_argument("--rows", choices=GROUPS, help=f"some of: {', '.join(GROUPS)}", **several)
    parser.add_argument("--against", choices=ENCODERS, help=f"some of: {', '.join(ENCODERS)}", **several)
    parser.add_argument("--family", choices=FAMILIES, help=f"some of: {', '.join(FAMILIES)}", **several)
    corpora = f'to encode, some of: {", ".join(MAIN)}, or files of {{"text": ...}} lines (.jsonl, .xz)'
    parser.add_argument("--corpus", help=corpora, **several)
    parser.add_argument("--rounds", type=int, default=3, help="runs of each, of which the fastest counts (3)")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="where to draw the chart")
    parser.add_argument(
        "--update-docs", action="store_true", help="rewrite docs/reference/speed.md's figures and chart"
    )
    add_common_options(parser)
    options = parser.parse_args(arguments)
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if options.update_docs and (options.rows or options.against or options.corpus or options.family):
        parser.error("--update-docs takes a whole run: leave out --rows, --against, --corpus and --family")
    return options


def table(rows: list[Row]) -> str:
    lines = [["Work", "flakemill", "Against", "Ratio"]]
    lines += [[row.work, row.ours, row.other, f"{row.ratio:.2f}"] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


def conditions(rounds: int) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    peers = ", ".join(requirements[0].replace("==", " ") for requirements in PEERS.values())
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"Python {platform.python_version()}, the fastest of up to {rounds} runs.\nPeers: {peers}.\n"
    )


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(text.encode())
    print(f"wrote {path}", file=sys.stderr)


def run(arguments: list[str]) -> int:
    options = parse(arguments)
    track = Track(Corpora(options.data, options.peers), options.peers, options.rounds)
    peers = list(dict.fromkeys(options.against or ENCODERS))
    bench = Bench(track, peers, options.corpus or [], options.family or FAMILIES)
    rows: list[Row] = []
    try:
        for name in options.rows or GROUPS:
            rows += GROUPS[name](bench)
    finally:  # what was measured before a failure is still worth having
        report = f"{table(rows)}\n{conditions(options.rounds)}"
        print(report if rows else "", end="")
    for remark in track.remarks:
        print(f"note: {remark}")
    for row in rows:
        if not row.met:
            target = f"at least {row.least:.2g}" if row.least else f"at most {row.most:.2g}"
            print(f"missed: {row.work} should have a ratio of {target}")
    for difference in track.differences:
        print(f"error: {difference}", file=sys.stderr)
    if track.differences:
        return 1
    print("All other ids are equal." if track.remarks else "All ids and merges are equal.")
    if bench.speeds or bench.training:
        default = PAGE.with_suffix(".svg") if options.update_docs else ROOT / "build" / "speed.svg"
        write(options.chart or default, chart.draw(bench.speeds, bench.training))
    if options.update_docs:
        write(PAGE, FIGURES.sub(lambda _: report, PAGE.read_text(encoding="utf-8"), count=1))
    return 0
