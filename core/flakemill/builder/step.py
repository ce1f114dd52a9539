"""The builder of a step: lays out a working directory, runs the commands, and keeps what `drop` names."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

from flakemill._sampling import DEFAULT_LIMIT
from flakemill.builder import commands, gpu, log, sandbox, standard_paths, workspace
from flakemill.builder.attributes import Attributes, run_builder
from flakemill.builder.exact import with_floats
from flakemill.errors import BuildError

Spec = dict[str, Any]
RunCommands = Callable[[str, Path, Path, dict[str, str], str], None]  # as `commands.run`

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


def _try_command(attributes: Attributes, journals: Path) -> str:
    """The command that runs this shard again, as far as its scripts had read."""
    from flakemill.records.accounts.passes import collect

    spec = attributes["spec"]
    words = ["flakemill try", spec["owner"].removeprefix("datasets.")]
    if "shard" in spec["variables"]:
        words.append(f"--shard {spec['variables']['shard']}")
    read = [one.size() for one in collect(journals) if one.operation == "read_records"]
    # One more, as a record that could not be read is in no count. Of other readers, nothing is known.
    limit = sum(read) + 1 if read else 0
    if (attributes["source"] or read) and not 0 < limit <= DEFAULT_LIMIT:
        words.append(f"--limit {limit}")
    return " ".join(words)


def build(attributes: Attributes, out: Path) -> None:
    spec, top = attributes["spec"], Path(os.environ["NIX_BUILD_TOP"])
    if spec["sandboxed"]:
        sandbox.require(spec["owner"])
    else:
        log.say(f"warning: {spec['owner']}: {sandbox.WARNING}")
    os.environ.update(standard_paths.provide(top / "paths"))  # before any thread starts
    try:
        make(attributes, out, commands.run)
    except BuildError as error:
        if not spec["drop"]:  # a check
            raise
        command = _try_command(attributes, top / "scratch/counts")
        raise BuildError(f"{error}\nTo reproduce it, and debug it with --pdb: {command}") from None


def _origin(attributes: Attributes, preload: Sequence[str]) -> dict[str, Any]:
    """It runs beside the commands, and so does loading all that is needed only after them."""
    from flakemill.builder.provenance import provenance

    for module in "flakemill.builder.keeping", *preload:
        import_module(module)
    return provenance(attributes, is_shard="shard" in attributes["spec"]["variables"])


def make(attributes: Attributes, out: Path, run_commands: RunCommands, preload: Sequence[str] = ()) -> None:
    spec, top = attributes["spec"], Path(os.environ["NIX_BUILD_TOP"])
    option, configuration = spec["option"], with_floats(spec["configuration"])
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
    modules = _lay_out_modules(spec, scratch, variables)
    with ThreadPoolExecutor(1) as background:
        origin = background.submit(_origin, attributes, preload)
        run_commands(spec["commands"], work, scratch, variables, option)

    from flakemill.builder.keeping import keep

    made = workspace.made_since(work, given)
    keep(
        attributes, work, made, variables, out, origin.result() | {"scripts": scripts, "python_path": modules}
    )


def main(builder: Callable[[Attributes, Path], None]) -> None:
    run_builder(builder)
    os._exit(0)  # taking the interpreter down would cost every shard some more


if __name__ == "__main__":
    main(build)
