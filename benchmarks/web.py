"""The `web` recipe from raw pages to token files: its time, and the memory of its largest derivation."""

import argparse
import json
import sys
import tempfile
from itertools import count
from pathlib import Path

from benchmarks._peers import add_common_options
from benchmarks._process import run_pinned
from benchmarks.curation import read_texts
from flakemill.host import nix

STEPS = ["web-clean", "web-unique", "web-splits", "web-tokenizer", "web"]
COPIED = 20  # one page in so many is the same in every round


def write_pages(texts: list[str], folder: Path, megabytes: int, files: int) -> None:
    """The corpus in rounds. A made-up word after common ones keeps a page apart from its earlier selves."""
    folder.mkdir()
    nonce = folder.parent.name  # so that no store has seen these files
    pages = ((round_, number, text) for round_ in count() for number, text in enumerate(texts))
    for name in range(files):
        with (folder / f"{name:03}.jsonl").open("w") as file:
            for round_, number, text in pages:
                filler = "".join("bcdfghjklm"[int(digit)] + "o" for digit in str(round_))
                for word in ("the", "of", "and", "in", "to") if round_ and number % COPIED else ():
                    text = text.replace(f" {word} ", f" {word} {filler} ")
                file.write(json.dumps({"id": f"{nonce}-{round_}-{number}", "text": text}) + "\n")
                if file.tell() >= megabytes * 1e6 / files:
                    break


def remove_from_store(cleaned: str) -> None:
    """The pages and all that was made of them, which would otherwise stay until a garbage collection."""

    def query(*arguments: str) -> list[str]:
        return nix.run("nix-store", "--query", *arguments).split()

    pages = [path for path in query("--requisites", *query("--deriver", cleaned)) if path.endswith(".jsonl")]
    users = query("--referrers-closure", *pages)
    made = query("--outputs", *(path for path in users if path.endswith(".drv")))
    nix.run("nix-store", "--delete", *users, *set(made).difference(nix.missing(made)))


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./mill bench web", description=__doc__)
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--files", type=int, default=4)
    add_common_options(parser)
    options = parser.parse_args(arguments)
    texts = read_texts(options.data / "text/english.jsonl.xz")
    build = [sys.executable, "-m", "flakemill", "build", "--toolchain", "locked", "--no-link", "--json"]
    snli = ["--src", f"snli-test={options.data / 'snli'}"]
    run_pinned([*build, "web", *snli])  # the toolchain, and eldc

    with tempfile.TemporaryDirectory() as scratch:
        pages = Path(scratch, "pages")
        write_pages(texts, pages, options.megabytes, options.files)
        print(f"{options.megabytes:,} MB in {options.files} files\n{'':14} seconds  peak MB")
        total, paths = 0.0, []
        for step in STEPS:
            sources = ["--src", f"web-clean={pages}", *(snli if step in STEPS[2:] else [])]
            run = run_pinned([*build, step, "--max-jobs", "2", *sources])
            (result,) = json.loads(run.stdout)
            total += run.seconds
            paths.append(result["path"])
            rows = result["manifest"]["counts"].get("rows", 0)
            print(f"{step:14} {run.seconds:7.1f} {run.peak_mb:8.0f}  {rows:,} records", flush=True)
        print(f"{'all':14} {total:7.1f}")
    run_pinned([*build, "web", *snli])  # only the last build is kept from deletion
    remove_from_store(paths[0])
    return 0
