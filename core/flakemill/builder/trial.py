"""The builder for `flakemill try`: a step on the user's terminal, outside Nix, and on its first records.

Its attributes are those of the step's derivation, with `trial` added by host/trials/running.py.
"""

import ctypes
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

from flakemill import _sampling
from flakemill.builder import commands, log, step, workspace
from flakemill.builder.attributes import Attributes

_PR_CAPBSET_DROP, _CAP_DAC_OVERRIDE = 24, 1


def _calls_read_records(spec: step.Spec) -> bool:
    folders = map(Path, filter(None, [spec["scripts"], *spec["pythonPath"]]))
    files = (file for folder in folders for file in workspace.entries(folder))
    return "read_records" in spec["commands"] or any(
        file.suffix in (".py", ".pyx", ".sh", "") and file.is_file() and b"read_records" in file.read_bytes()
        for file in files
    )


def _with_short_files(source: step.Spec, folder: Path, limit: int) -> step.Spec:
    if not folder.exists():
        from flakemill.builder.first_records import copy_first
        from flakemill.results.integrity import files_in

        files = source["links"] if "links" in source else files_in(Path(source["folder"]))
        copy_first({name: Path(file) for name, file in files.items()}, folder, limit)
    # Read-only, like any source, so that no command changes what the next try reads.
    for file in workspace.entries(folder):
        if not file.is_symlink():
            file.chmod(0o444)
    return {"links": {file.relative_to(folder).as_posix(): file for file in workspace.entries(folder)}}


def _run(
    trial: step.Spec, script: str, work: Path, scratch: Path, variables: dict[str, str], option: str
) -> None:
    # Other inputs are what the source is compared with or looked up in, so they stay whole.
    limited = [Path(variables["dataset"])] if "dataset" in variables else list(work.glob("inputs/*"))
    variables = variables | _sampling.variables(trial["limit"], limited)
    variables["FLAKEMILL_TERMINAL"] = os.ttyname(0) if os.isatty(0) else ""
    variables["FLAKEMILL_PDB"] = "1" * trial["pdb"]
    signal.signal(signal.SIGINT, lambda *_: None)  # it is meant for the script or its debugger
    if trial["shell"]:
        log.say(f"this is a scratch copy, which goes when you exit. The step runs:\n{script.strip()}")
        shell = ["bash", "--noprofile", "--norc"]
        sys.exit(subprocess.call(shell, cwd=work, env=variables | {"PS1": r"try \W$ "}))
    commands.run(script, work, scratch, variables, option, on_terminal=True)


def build(attributes: Attributes, out: Path) -> None:
    trial = attributes["trial"]
    if sys.platform == "linux":  # or root's commands could write to the store, which no sandbox guards here
        ctypes.CDLL(None).prctl(_PR_CAPBSET_DROP, _CAP_DAC_OVERRIDE, 0, 0, 0)
    if trial["limit"] and attributes["source"] and not _calls_read_records(attributes["spec"]):
        attributes["source"] = _with_short_files(attributes["source"], Path(trial["sample"]), trial["limit"])
    attributes["origin"] = {"source": None, "uses": [], "upstream": {}}
    step.make(attributes, out, partial(_run, trial), preload=["pyarrow.parquet", "pyarrow.compute"])


if __name__ == "__main__":
    step.main(build)
