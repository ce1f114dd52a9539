"""Running an operation across shards in this process, wired as the Nix library wires it."""

import json
import os
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest import mock

from flakemill import read_records
from flakemill.corpus.phases import run
from flakemill.host import nix


def planned(operation, settings, folders, scratch, fan_out=40):
    request = {"operation": operation, "settings": settings, "scratch": str(scratch), "fanOut": fan_out}
    request["folders"] = list(map(str, folders))
    options = "--eval", "--strict", "--json", "--argstr", "request", json.dumps(request)
    return json.loads(nix.run("nix-instantiate", *options, str(Path(__file__).with_suffix(".nix"))))


def across(operation, settings, source, fan_out=40):
    """Each folder in `source` is a shard. Returns the folders of the result's shards, in order."""
    scratch = Path(tempfile.mkdtemp(dir=source.parent))
    plan, results = planned(operation, settings, sorted(source.iterdir()), scratch, fan_out), []
    for phase in plan["earlier"]:
        run(phase)
    for shard in plan["shards"]:
        phase = shard["phase"]
        results.append(Path(phase["outputs"].get(shard["id"]) or phase["outputs"]["out"]))
        if phase.pop("isStep", False):
            results[-1].mkdir()
            with chdir(results[-1]), mock.patch.dict(os.environ, phase["variables"]):
                run(phase)
        elif not results[-1].exists():
            run(phase)
    return results


def records_in(folders, name="*"):
    files = (file for folder in folders for file in sorted(folder.glob(name)) if file.name[0] != ".")
    return [record for file in files for record in read_records(file)]
