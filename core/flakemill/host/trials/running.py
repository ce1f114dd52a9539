"""Starting builder/trial.py in a step's toolchain, and keeping what it made until the next try."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flakemill._files import partial_beside, write_json
from flakemill.errors import BuildError
from flakemill.host.trials.setups import Setup, folder_for
from flakemill.results import manifest

_MODULE = "flakemill.builder.trial"


@dataclass
class Outcome:
    status: int
    attributes: dict[str, Any]
    result: Path  # absent after a failure or a shell
    previous: Path  # of the last try on the same sample, if there was one


@contextmanager
def tried(
    root: Path, setup: Setup, limit: int, *, pdb: bool, shell: bool, meanwhile: Callable[[], None]
) -> Iterator[Outcome]:
    """When the block ends, the result takes the place of the previous one."""
    if not any(Path(path, f"site-packages/{_MODULE.replace('.', '/')}.py").exists() for path in setup.needs):
        raise BuildError("This flake pins a flakemill that is too old for `try`. Run `nix flake update`.")
    folder, top = folder_for(root, setup.owner), Path(setup.top)
    previous = folder / f"{setup.shard or 'whole'}-{limit}"
    sample = folder / f"source-{folder_for(root, (setup.attributes['source'], limit)).name}"
    result = partial_beside(previous)
    folder.mkdir(parents=True, exist_ok=True)
    on_disk = {
        "scripts": setup.scripts and str(top / setup.scripts),
        "pythonPath": [str(top / name) for name in setup.modules],
    }
    attributes = setup.attributes | {
        "spec": setup.attributes["spec"] | on_disk,
        "outputs": {"out": str(result)},
        "trial": {"limit": limit, "pdb": pdb, "shell": shell, "sample": str(sample)},
    }
    try:
        yield Outcome(_run(setup, attributes, meanwhile), attributes, result, previous)
        if (result / manifest.NAME).exists():
            for old in folder.glob("[!.]*"):
                if old != sample:
                    shutil.rmtree(old)
            result.rename(previous)
    finally:
        shutil.rmtree(result, ignore_errors=True)


def _run(setup: Setup, attributes: dict[str, Any], meanwhile: Callable[[], None]) -> int:
    env, *arguments, _ = setup.command  # as `run` in prepare/toolchains/environment.nix makes it
    with tempfile.TemporaryDirectory(prefix="flakemill-try-", ignore_cleanup_errors=True) as top:
        write_json(Path(top, ".attrs.json"), attributes)
        variables = [f"NIX_BUILD_TOP={top}", f"NIX_BUILD_CORES={os.cpu_count()}"]
        variables.append(f"TERM={os.environ.get('TERM', 'dumb')}")
        handler = signal.signal(signal.SIGINT, lambda *_: None)  # it is meant for the script or its debugger
        try:
            command = [*setup.launcher, env, "-i", *variables, *arguments, _MODULE]
            with subprocess.Popen(command, cwd=top) as process:
                meanwhile()
        finally:
            signal.signal(signal.SIGINT, handler)
    return process.returncode
