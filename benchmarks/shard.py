"""What one more shard of a two-line script costs, against starting Python and importing pyarrow.parquet."""

import argparse
import json
import secrets
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks._process import ROOT, Run, run_pinned
from flakemill.host import nix

TARGET = 3
FEW = 2
SCRIPT = """import os, flakemill as fm
fm.write_records("rows.parquet", fm.read_records(os.environ["dataset"]))
"""
FLAKE = """{
  inputs.flakemill.url = "git+file://%s";
  outputs = { flakemill, ... }: flakemill.lib.mkFlake {
    toolchain = "locked";
    datasets.rows = {
      src = ./data;
      prepare = {
        shards = "files";
        directoryPath = ./script;
        commands = "python a.py";
        drop = [ "rows.parquet" ];
      };
    };
  };
}
"""


def build(project: Path, shards: int) -> Run:
    """One job at a time, on files that no store has seen."""
    shutil.rmtree(project / "data", ignore_errors=True)
    (project / "data").mkdir()
    for number in range(shards):
        rows = ({"id": row, "text": secrets.token_hex(20)} for row in range(100))
        (project / f"data/{number:03}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    command = [sys.executable, "-m", "flakemill", "build", "rows", "--no-link", "--max-jobs", "1"]
    return run_pinned(command, cwd=project)


def bare_import(project: Path) -> list[str]:
    """The command, with the Python, the packages and the one BLAS thread that a step has."""
    shown = run_pinned(nix.command("nix", "print-dev-env", "--json", f"path:{project}")).json()["variables"]
    python = str(shutil.which("python", path=shown["PATH"]["value"]))
    variables = [f"PYTHONPATH={shown['PYTHONPATH']['value']}", "OPENBLAS_NUM_THREADS=1"]
    return ["env", *variables, python, "-B", "-c", "import pyarrow.parquet"]


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./mill bench shard", description=__doc__)
    parser.add_argument("--shards", type=int, default=20, help="how many more the larger build has")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch)
        (project / "script").mkdir()
        (project / "script/a.py").write_text(SCRIPT)
        (project / "flake.nix").write_text(FLAKE % ROOT)
        build(project, FEW)  # the toolchain and the core
        command = bare_import(project)
        rounds = [
            (
                build(project, FEW),
                build(project, FEW + options.shards),
                [run_pinned(command) for _ in range(5)],
            )
            for _ in range(options.rounds)
        ]
    print(f"{'':8} a shard  the import  ratio (target: at most {TARGET})")
    for label, field in (("seconds", "seconds"), ("CPU", "cpu_seconds")):
        shard = statistics.median(getattr(many, field) - getattr(few, field) for few, many, _ in rounds)
        bare = statistics.median(getattr(run, field) for *_, runs in rounds for run in runs)
        print(f"{label:8} {shard / options.shards:7.3f} {bare:11.3f} {shard / options.shards / bare:6.2f}")
    return 0
