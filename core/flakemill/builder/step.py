"""The builder of a step: lays out a working directory, runs the commands, and keeps what `drop` names."""

import gc
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from flakemill.builder import accounts, commands, drop, gpu, log, sandbox, standard_paths, workspace
from flakemill.builder.attributes import Attributes, run_builder
from flakemill.builder.exact import with_floats
from flakemill.builder.finish import finish, require_rows
from flakemill.builder.provenance import provenance
from flakemill.formats.listing import tables_in
from flakemill.results.manifest import Manifest, Toolchain
from flakemill.results.pickles import refers_to_main

Spec = dict[str, Any]

_SCRATCH_FOLDERS = {
    "HOME": "home",
    "HF_HOME": "huggingface",
    "XDG_CACHE_HOME": "cache",
    "TMPDIR": "tmp",
    "FLAKEMILL_COUNTS": "counts",
}
# Nix's own, which would let the commands write around `drop`, or point them at the wrong place.
_HIDDEN = {"out", "NIX_ATTRS_JSON_FILE", "NIX_ATTRS_SH_FILE", "PWD", "TMP", "TEMP", "TEMPDIR"}


def _variables(spec: Spec, scratch: Path) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if name not in _HIDDEN}
    for name, folder in _SCRATCH_FOLDERS.items():
        (scratch / folder).mkdir()
        variables[name] = str(scratch / folder)
    variables |= spec["fixedVariables"] | gpu.variables(spec["gpu"], spec["owner"])
    variables |= spec["env"] | spec["variables"]
    return variables


def _dataset_variable(source: Spec | None, top: Path) -> dict[str, str]:
    if source is None:
        return {}
    if "links" not in source:
        return {"dataset": source["folder"]}
    workspace.link_files(source["links"], top / "source")
    for folder, _, _ in os.walk(top / "source"):
        Path(folder).chmod(0o555)  # like any other source
    return {"dataset": str(top / "source")}


def _lay_out_modules(spec: Spec, scratch: Path, variables: dict[str, str]) -> list[dict[str, str]]:
    """Put the folders of `pythonPath` before the toolchain's, and return the hashes of their files."""
    folders = {scratch / "python" / str(place): Path(path) for place, path in enumerate(spec["pythonPath"])}
    option = f"{spec['option']}.pythonPath"
    hashes = [workspace.copy_scripts(stored, copy, option) for copy, stored in folders.items()]
    variables["PYTHONPATH"] = os.pathsep.join([*map(str, folders), variables["PYTHONPATH"]])
    return hashes


def build(attributes: Attributes, out: Path) -> None:
    spec, top = attributes["spec"], Path(os.environ["NIX_BUILD_TOP"])
    option, configuration = spec["option"], with_floats(spec["configuration"])
    is_shard = "shard" in spec["variables"]
    if spec["sandboxed"]:
        sandbox.require(spec["owner"])
    else:
        log.say(f"warning: {spec['owner']}: {sandbox.WARNING}")

    work, scratch = top / "work", top / "scratch"
    work.mkdir()
    scratch.mkdir()
    scripts = (
        workspace.copy_scripts(Path(spec["scripts"]), work, f"{option}.directoryPath")
        if spec["scripts"]
        else {}
    )
    inputs = {name: item["folder"] for name, item in attributes["inputs"].items()}
    workspace.lay_out(work, inputs, configuration, option)
    given = workspace.mark_given(work)
    if configuration is not None:
        del given[work / workspace.CONFIGURATION]  # so that it is kept
    variables = _variables(spec, scratch) | _dataset_variable(attributes["source"], top)
    variables |= standard_paths.provide(top / "paths")  # before any thread starts
    modules = _lay_out_modules(spec, scratch, variables)
    with ThreadPoolExecutor(1) as background:
        origin = background.submit(provenance, attributes, is_shard=is_shard)
        commands.run(spec["commands"], work, scratch, variables, option)

    wanted = spec["drop"] + ([] if configuration is None else [workspace.CONFIGURATION])
    kept = drop.select(wanted, work, workspace.made_since(work, given), option)
    files = drop.copy_out(kept, work, out, spec["toolchainPaths"], option)
    for name in files:
        if names := refers_to_main(out / name):
            log.say(
                f"warning: {option}.drop: `{name}` refers to {', '.join(names)}, so no other program can "
                "open it. Pickle plain data, or classes from a package that training also has."
            )
    roots = {"dataset": variables["dataset"]} if attributes["source"] else {}
    roots |= {f"inputs/{name}": folder for name, folder in inputs.items()} | {"work": str(work)}
    lasting = {*kept, *map(Path, scripts)}
    manifest = Manifest(
        name=spec["owner"],
        flakemill=spec["version"],
        **origin.result(),
        scripts=scripts,
        python_path=modules,
        configuration=configuration,
        **{key: spec[key] for key in ("commands", "drop", "env", "gpu", "sandboxed")},
        toolchain=Toolchain(**spec["toolchain"]),
        files=files,
        **accounts.of_step(scratch / "counts", out, roots, lasting, is_shard=is_shard),
    )
    os.environ.update(variables)  # by which a reader knows a shard's place in the whole source
    source = tables_in(Path(variables["dataset"])) if is_shard and attributes["source"] else []
    manifest = finish(out, manifest, is_shard=is_shard, source=source)
    if not is_shard and not spec["allowEmpty"]:
        require_rows(manifest, option)


if __name__ == "__main__":
    # NumPy, loaded to count tokens, would spin a thread on each core.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Collecting garbage while PyArrow loads, and taking the interpreter down, would take 50 ms of each shard.
    gc.set_threshold(100_000)
    run_builder(build)
    os._exit(0)
