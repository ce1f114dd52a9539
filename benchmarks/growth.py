"""How evaluation, the note of a build and `why` grow with the size of a graph. Nothing is built."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks._process import ROOT, run_pinned

_STEP = 'commands = "touch o"; drop = [ "o" ]; directoryPath = ./scripts;'
_EACH = "builtins.listToAttrs (builtins.genList (n: { name = %s; value = %s; }) SIZE)"
_NEXT = 'copyDatasets = if n + 1 < SIZE then [ "d${toString (n + 1)}" ] else [ ];'
_LINK = f"{{ prepare = {{ {_STEP} {_NEXT} }}; }}"
SHAPES = {
    "shards": f"datasets.d0.prepare = {{ {_STEP} shards = SIZE; }};",
    "chain": "datasets = " + _EACH % ('"d${toString n}"', _LINK) + ";",
    "sweep": f"trainings.d0 = {{ {_STEP} configurations = "
    + _EACH % ('"e${toString n}"', "{ rate = n * 0.1; }")
    + "; };",
}
# All that `flakemill build` does on the host before and after Nix builds.
_HOST = """
from pathlib import Path
from flakemill.host.builds import last_build, store_usage
from flakemill.host.nix import stores
from flakemill.host.project import flake, unseen_files
plan = flake.plan(Path.cwd(), ["d0"])
unseen_files.check(Path.cwd(), plan)
stores.unbuilt(*(plan.nodes[owner].work.derivation for owner in plan.targets))
store_usage.remember(Path.cwd(), plan, has_built=True)
last_build.remember(Path.cwd(), plan, None)
"""


def _cpu_seconds() -> float:
    return os.times().children_user + os.times().children_system


def _megabytes(folder: Path) -> float:
    return sum(file.lstat().st_size for file in folder.rglob("*")) / 1e6


def _measure(shape: str, size: int, scratch: Path) -> dict[str, float]:
    project = scratch / "project"
    (project / "scripts").mkdir(parents=True)
    (project / "scripts/step.py").write_text("")
    (project / "flake.nix").write_text(
        f'{{ inputs.flakemill.url = "git+file://{ROOT}"; outputs = {{ flakemill, ... }}: '
        f'flakemill.lib.mkFlake {{ toolchain = "locked"; {SHAPES[shape].replace("SIZE", str(size))} }}; }}'
    )
    for command in (["git", "init", "-q"], ["git", "add", "."]):
        subprocess.run(command, cwd=project, check=True)
    env = {
        "NIX_REMOTE": str(scratch / "store"),
        "XDG_CACHE_HOME": str(scratch / "cache"),
        "NIX_CONFIG": os.environ.get("NIX_CONFIG", "") + "\nfsync-metadata = false\nallow-dirty-locks = true",
    }
    start = _cpu_seconds()
    host = run_pinned([sys.executable, "-c", _HOST], env=env, cwd=project)
    planned = _cpu_seconds()
    stored = _megabytes(scratch / "store/nix/store")
    (project / "scripts/step.py").write_text("# changed")
    why = run_pinned([sys.executable, "-m", "flakemill", "why", "d0"], env=env, cwd=project)
    return {
        "host s": planned - start,
        "why s": _cpu_seconds() - planned,
        "peak MB": max(host.peak_mb, why.peak_mb),
        "store MB": stored,
        "notes MB": _megabytes(scratch / "cache/flakemill/projects"),
    }


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./mill bench growth", description=__doc__)
    parser.add_argument("--sizes", type=int, nargs=2, default=[300, 3000])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    options = parser.parse_args(arguments)
    for shape in options.shapes:
        rows = {}
        for size in options.sizes:
            with tempfile.TemporaryDirectory() as scratch:
                rows[f"{size:,}"] = _measure(shape, size, Path(scratch))
        small, large = rows.values()
        rows["ratio"] = {name: large[name] / small[name] for name in small}
        print(f"{shape:8}" + "".join(f"{name:>10}" for name in small))
        for label, row in rows.items():
            print(f"{label:>8}" + "".join(f"{value:10.2f}" for value in row.values()), flush=True)
    return 0
