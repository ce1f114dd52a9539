"""The recipes `images` and `speech` at two sizes: their time, and the memory of their largest process."""

import argparse
import secrets
import sys
import tempfile
from pathlib import Path

from benchmarks._process import ROOT, run_pinned

MAKERS = {"images": "images/draw/draw.py", "speech": "speech/synthesize/synthesize.py"}
BUILD = [sys.executable, "-m", "flakemill", "build", "--toolchain", "locked", "--no-link"]


def measure(recipe: str, count: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch)
        run_pinned(
            [sys.executable, ROOT / "datasets" / MAKERS[recipe]], cwd=source, env={"COUNT": str(count)}
        )
        (source / "README.md").write_text(secrets.token_hex(8))  # so that no store has the result
        megabytes = sum(file.stat().st_size for file in source.rglob("*")) / 1e6
        run = run_pinned([*BUILD, recipe, "--src", source])
    print(f"{recipe:8} {count:7,} {megabytes:9,.0f} {run.seconds:8.1f} {run.peak_mb:8.0f}", flush=True)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./mill bench media", description=__doc__)
    parser.add_argument("--files", type=int, default=600, help="the larger run has ten times as many")
    options = parser.parse_args(arguments)
    run_pinned([*BUILD, *MAKERS])  # the toolchain, Pillow and sox
    print("recipe     files  input MB  seconds  peak MB")
    for recipe in MAKERS:
        measure(recipe, options.files)
        measure(recipe, options.files * 10)
    print("`flakemill gc` deletes the data and the results.")
    return 0
