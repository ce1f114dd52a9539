"""What a cluster's workers add to a build, and how planning grows with the shards.

`workers` starts a Dask scheduler and two workers on loopback. `planning` builds nothing.
"""

import argparse
import hashlib
import json
import os
import secrets
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks._process import ROOT, BenchmarkError, run_pinned

FLAKE = """{
  inputs.flakemill.url = "git+file://%s";
  outputs = { flakemill, ... }: flakemill.lib.mkFlake { toolchain = "locked"; datasets.demo = { %s }; };
}"""
SPIN = "python -c 'import time\nwhile time.process_time() < %s: pass'; echo %s > out"
BY_FILE = """src = { location = "/crawl"; files = ./files.json; };
  prepare = { commands = "touch out"; drop = [ "out" ]; shards = "files"; };"""
# Entries for results that were never built: a gathered one refers to its shards.
FILL = """
import sys
from pathlib import Path
from flakemill.host.cluster.cache import Cache
from flakemill.host.nix.serve import PathInfo
from flakemill.host.project import flake
import os; os.fsync = lambda _: None
cache = Cache(sys.argv[1])
work = flake.plan(Path.cwd(), ["demo"], for_workers=True).nodes["datasets.demo"].work
shards = sorted(work.shards.values())
for path, references in [*((it, []) for it in shards), (work.path, shards)]:
    info = PathInfo(path=path, references=references, nar_hash="sha256:" + "0" * 52, nar_size=8)
    cache.put(info, [], None)
"""


def _mill(project: Path, *arguments: str | Path, cores: int | None = None):
    return run_pinned([sys.executable, "-m", "flakemill", *arguments], cores=cores, cwd=project)


def workers(scratch: Path, shards: int) -> bool:
    from distributed import LocalCluster

    if len(cores := sorted(os.sched_getaffinity(0))) < 2:
        raise BenchmarkError("this benchmark needs 2 cores")
    os.sched_setaffinity(0, cores[:2])
    (project := scratch / "project").mkdir()

    def seconds(count: int, spin: float, *options: str) -> float:
        commands = json.dumps(SPIN % (spin, secrets.token_hex(8)))
        step = f'prepare = {{ commands = {commands}; drop = [ "out" ]; shards = {count}; }};'
        (project / "flake.nix").write_text(FLAKE % (ROOT, step))
        return _mill(project, "build", "demo", "--no-link", *options).seconds

    os.environ["TMPDIR"] = str(scratch)  # the workers' stores
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as dask:
        ways = ["--max-jobs", "2"], ["--on", dask.scheduler_address, "--cache", str(scratch / "cache")]
        seconds(4, 1, *ways[1])  # which brings the toolchain to both workers
        here, there = (seconds(shards, 5, *way) for way in ways)
        # The difference between two sizes leaves out what a build costs once. Two tasks run at a time.
        own, warm = ((seconds(22, 0, *way) - seconds(2, 0, *way)) / 10 for way in ways)
    print("| | `--max-jobs 2` | Two workers | Result | Target |\n|---|---|---|---|---|")
    print(f"| {shards} shards of 5 s | {here:.1f} s | {there:.1f} s | {there / here:.2f} times | 1.25 |")
    print(f"| An empty task | {own:.2f} s | {warm:.2f} s | {warm - own:+.2f} s | 0.3 |")
    return there <= 1.25 * here and warm - own <= 0.3


def planning(scratch: Path, counts: list[int]) -> bool:
    os.environ["NIX_CONFIG"] = os.environ.get("NIX_CONFIG", "") + "\nfsync-metadata = false"
    print("| Shards | Seconds | Milliseconds for each | Peak MB |\n|---|---|---|---|")
    runs = []
    for count in counts:
        (project := scratch / f"project-{count}").mkdir()
        files = {f"{n:06}.jsonl": hashlib.sha256(b"%d" % n).hexdigest() for n in range(count)}
        (project / "files.json").write_text(json.dumps(files))
        (project / "flake.nix").write_text(FLAKE % (ROOT, BY_FILE))
        cache, home = scratch / f"cache-{count}", scratch / "home"
        os.environ.update(NIX_REMOTE=str(scratch / f"store-{count}"), XDG_CACHE_HOME=str(home))
        run_pinned([sys.executable, "-c", FILL, cache], cwd=project)
        shutil.rmtree(home)  # with the plan that it kept
        runs.append(run := _mill(project, "build", "demo", "--on", "slurm", "--cache", cache))
        print(f"| {count:,} | {run.seconds:.1f} | {1000 * run.seconds / count:.2f} | {run.peak_mb:,.0f} |")
    each = [run.seconds / count for run, count in zip(runs, counts, strict=True)]
    return each[-1] <= 1.25 * each[0] and runs[-1].peak_mb < 4000


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./mill bench cluster", description=__doc__)
    parser.add_argument("part", choices=["workers", "planning"])
    parser.add_argument("--shards", type=int, nargs="+", help="default: 12, or for planning 2000 and 10000")
    given = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CONFIG_HOME"] = f"{folder}/config"  # a key of its own
        if given.part == "workers":
            return int(not workers(Path(folder), (given.shards or [12])[0]))
        return int(not planning(Path(folder), given.shards or [2000, 10_000]))
