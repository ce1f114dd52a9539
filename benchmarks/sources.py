"""How time, memory and the store grow with a source's number of files. Nothing is built."""

import argparse
import random
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks._process import ROOT, Run, run_pinned

FILE_BYTES = 16_000
FLAKE = """{
  inputs.flakemill.url = "git+file://%s";
  outputs = { flakemill, ... }: flakemill.lib.mkFlake {
    toolchain = "locked";
    datasets.raw = { %s };
    datasets.split.src.from = "raw";
    datasets.split.prepare = { commands = "touch o"; drop = [ "o" ]; shards = "files"; };
  };
}"""
FETCH = """
from pathlib import Path
from flakemill.host.builds.this_machine import fetch_missing
from flakemill.host.project import flake
fetch_missing(flake.plan(Path.cwd(), ["raw"]).nodes["datasets.raw"].downloads)
"""


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(count: int, scratch: Path) -> Iterator[tuple[str, Run, float]]:
    """Each action, its run, and the megabytes that it added to a store of its own."""
    data, project, store = (scratch / name for name in ("data", "project", "store"))
    for folder in (data, project, store):
        folder.mkdir()
    randomness = random.Random(0)
    for number in range(count):
        (data / f"{number:05}.txt").write_bytes(randomness.randbytes(FILE_BYTES))
    env = {"NIX_REMOTE": str(store), "XDG_CACHE_HOME": str(scratch / "cache")}
    env["NIX_CONFIG"] = "fsync-metadata = false"  # the disk's speed is not the question

    def stored() -> float:
        sizes = subprocess.run(
            ["find", store / "nix/store", "-type", "f", "-printf", "%s\n"], capture_output=True
        )
        return sum(map(int, sizes.stdout.split())) / 1e6

    def timed(*arguments: str | Path) -> tuple[Run, float]:
        before, start = stored(), _cpu_seconds()
        run = run_pinned([sys.executable, *arguments], env=env, cwd=project)
        return replace(run, seconds=_cpu_seconds() - start), stored() - before

    def mill(*arguments: str | Path) -> tuple[Run, float]:
        return timed("-m", "flakemill", *arguments)

    (project / "flake.nix").write_text(FLAKE % (ROOT, "src = ./flake.nix;"))
    mill("why", "raw")  # stores flakemill itself
    yield "--src: first evaluation", *mill("why", "split", "--src", f"raw={data}")
    (data / "00000.txt").write_text("a small change")
    yield "--src: after one change", *mill("why", "split", "--src", f"raw={data}")

    yield "location: pin", *mill("pin", data)
    (data / "00000.txt").write_text("another change")
    pinned, growth = mill("pin", data)
    yield "location: pin after one change", pinned, growth
    (project / "flake.nix").write_text(FLAKE % (ROOT, pinned.stdout))
    yield "location: first evaluation", *mill("why", "split")
    yield "location: evaluation again", *mill("why", "split")
    yield "location: fetch", *timed("-c", FETCH)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./mill bench sources", description=__doc__)
    parser.add_argument("--files", type=int, nargs=2, default=[1000, 10_000], metavar=("FEW", "MANY"))
    few, many = parser.parse_args(arguments).files
    rows: dict[str, list[tuple[float, float, float]]] = {}
    for count in (few, many):
        with tempfile.TemporaryDirectory() as scratch:
            for action, run, growth in measure(count, Path(scratch)):
                rows.setdefault(action, []).append((run.seconds, run.peak_mb, growth))
    print(f"| {few:,} and {many:,} files of {FILE_BYTES // 1000} kB | CPU s | Ratio | Peak MB | Stored MB |")
    print("|---|---|---|---|---|")
    for action, (small, large) in rows.items():
        seconds, peak, growth = zip(small, large, strict=True)
        print(
            f"| {action} | {seconds[0]:.1f}, {seconds[1]:.1f} | {seconds[1] / seconds[0]:.1f} "
            f"| {peak[0]:.0f}, {peak[1]:.0f} | {growth[0]:.1f}, {growth[1]:.1f} |"
        )
