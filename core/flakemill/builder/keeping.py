"""From what a step's commands made to its result: the files to keep, the ledger and the manifest."""

import os
from pathlib import Path
from typing import Any

from flakemill.builder import accounts, drop, log, workspace
from flakemill.builder.attributes import Attributes
from flakemill.builder.exact import with_floats
from flakemill.builder.finish import finish, require_rows
from flakemill.formats.listing import tables_in
from flakemill.results.manifest import Manifest, Toolchain
from flakemill.results.pickles import refers_to_main


def keep(
    attributes: Attributes,
    work: Path,
    made: list[Path],
    variables: dict[str, str],
    out: Path,
    known: dict[str, Any],
) -> None:
    """`known` has the manifest's fields on the step's origin and its scripts."""
    spec = attributes["spec"]
    option, configuration = spec["option"], with_floats(spec["configuration"])
    is_shard = "shard" in spec["variables"]
    wanted = spec["drop"] + ([] if configuration is None else [workspace.CONFIGURATION])
    kept = drop.select(wanted, work, made, option)
    files = drop.copy_out(kept, work, out, spec["toolchainPaths"], option)
    for name in files:
        if names := refers_to_main(out / name):
            log.say(
                f"warning: {option}.drop: `{name}` refers to {', '.join(names)}, so no other program can "
                "open it. Pickle plain data, or classes from a package that training also has."
            )
    roots = {"dataset": variables["dataset"]} if attributes["source"] else {}
    roots |= {f"inputs/{name}": item["folder"] for name, item in attributes["inputs"].items()} | {
        "work": str(work)
    }
    lasting = {*kept, *map(Path, known["scripts"])}
    manifest = Manifest(
        name=spec["owner"],
        flakemill=spec["version"],
        **known,
        configuration=configuration,
        **{key: spec[key] for key in ("commands", "drop", "env", "gpu", "sandboxed")},
        toolchain=Toolchain(**spec["toolchain"]),
        files=files,
        **accounts.of_step(Path(variables["FLAKEMILL_COUNTS"]), out, roots, lasting, is_shard=is_shard),
    )
    os.environ.update(variables)  # by which a reader knows a shard's place in the whole source
    source = tables_in(Path(variables["dataset"])) if is_shard and attributes["source"] else []
    manifest = finish(out, manifest, is_shard=is_shard, source=source)
    if not is_shard and not spec["allowEmpty"]:
        require_rows(manifest, option)
