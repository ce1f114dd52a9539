"""What `flakemill try` adds to a script's own time, with an edit before each try."""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks._process import ROOT, run_pinned
from flakemill.host import nix

TARGET = 0.5
SCRIPT = """import os, flakemill as fm
records = fm.keep(fm.read_records(os.environ["dataset"]), lambda record: len(record["text"]) > %d, "short")
fm.write_records("rows.parquet", fm.dedup(fm.%s, "text"))
"""
# One that does next to nothing leaves a try the least time in which to get ready for its report.
OPERATIONS = {"light": "transform(records, lambda _: {})", "curating": "redact(fm.near_dedup(records))"}
FLAKE = """{
  inputs.flakemill.url = "git+file://%s";
  outputs = { flakemill, ... }: flakemill.lib.mkFlake {
    toolchain = "locked";
    datasets.rows = {
      src = ./data;
      prepare = { directoryPath = ./script; commands = "python a.py"; drop = [ "rows.parquet" ]; };
    };
  };
}
"""


def make_project(scratch: Path) -> Path:
    """Beside it lies `first.jsonl`, with the records that a try takes."""
    project = scratch / "project"
    for folder in "data", "script":
        (project / folder).mkdir(parents=True)
    texts = (" ".join(f"w{number * word % 9973}" for word in range(number % 100)) for number in range(10_000))
    lines = [json.dumps({"text": text}) + "\n" for text in texts]
    (project / "data/rows.jsonl").write_text("".join(lines))
    (scratch / "first.jsonl").write_text("".join(lines[:1000]))
    (project / "script/a.py").touch()
    (project / "flake.nix").write_text(FLAKE % ROOT)
    subprocess.run("git init --quiet && git add .", shell=True, cwd=project, check=True)
    return project


def script_alone(project: Path) -> list[str]:
    """The command, with the Python, the packages and the one BLAS thread that the step has."""
    shown = run_pinned(nix.command("nix", "print-dev-env", "--json"), cwd=project).json()["variables"]
    python = str(shutil.which("python", path=shown["PATH"]["value"]))
    variables = [f"PYTHONPATH={shown['PYTHONPATH']['value']}", "OPENBLAS_NUM_THREADS=1"]
    return ["env", "-i", *variables, "dataset=first.jsonl", python, "-B", str(project / "script/a.py")]


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./mill bench trying", description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args(arguments).rounds
    print(f"script    seconds alone  in a try  added (target: at most {TARGET})  CPU added")
    with tempfile.TemporaryDirectory() as folder:
        project = make_project(scratch := Path(folder))
        # With bytecode, as any installation has.
        env = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{scratch}/bytecode"}
        command = [sys.executable, "-m", "flakemill", "try", "rows"]
        for label, operation in OPERATIONS.items():
            runs, own_command = [], list[str]()
            for number in range(rounds + 1):
                (project / "script/a.py").write_text(SCRIPT % (20 + 10 * number, operation))
                tried = run_pinned(command, cwd=project, env=env)
                own_command = own_command or script_alone(project)
                runs.append((run_pinned(own_command, cwd=scratch), tried))
            alone, whole = (
                statistics.median(it.seconds for it in each) for each in zip(*runs[1:], strict=True)
            )
            cpu = statistics.median(tried.cpu_seconds - own.cpu_seconds for own, tried in runs[1:])
            print(f"{label:9} {alone:13.2f} {whole:9.2f} {whole - alone:6.2f} {cpu:32.2f}")
    return 0
