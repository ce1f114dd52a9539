"""What a worker does for one task: fetch its inputs, build it, and put the result in the cache."""

from typing import Any

from msgspec import Struct

from flakemill.builder.gpu import devices
from flakemill.builder.log import PREFIX
from flakemill.errors import BuildError
from flakemill.host import nix
from flakemill.host.builds import gpu
from flakemill.host.builds.this_machine import fetch_missing
from flakemill.host.cluster import outlines, transfer
from flakemill.host.cluster.workshop import ScriptError, Workshop
from flakemill.host.nix import derivations, serve

_FAILURE = PREFIX + "error: "


class Build(Struct):
    derivation: str
    text: str
    inputs: list[str]


class Job(Struct):
    outputs: list[str]
    inputs: list[str]  # in the cache
    results: list[str]  # those of them that are tasks' outputs
    downloads: list[dict[str, Any]]
    builds: list[Build]  # small ones that are no tasks, such as a source's folder, and last the task's own
    gpu: str | None


def run(job: Job, workshop: Workshop) -> None:
    cache = workshop.cache
    cache.require_present()
    if len(cache.whole(set(job.outputs))) == len(job.outputs):  # only the word of it was lost
        return
    try:
        with serve.opened(*_gpu_flags(job.gpu)) as store:
            _provide_inputs(job, workshop, store)
            for build in job.builds:
                store.build(build.derivation, build.text, build.inputs)
            transfer.upload(job.outputs, store, cache, but=workshop.stand_ins | store.closure(job.inputs))
    except nix.NixError as error:
        # A builder ends its log with what went wrong, which says more than Nix's exit code does.
        log, _, own = "".join(getattr(error, "__notes__", ())).partition(_FAILURE)
        lines = ["failed.", *(f"  {line}" for line in log.splitlines())]
        lines.append(own.partition("\nerror: ")[0] or str(error).partition(";\n")[0])
        raise (ScriptError if isinstance(error, serve.BuilderError) else BuildError)(
            "\n".join(lines)
        ) from None


def _provide_inputs(job: Job, workshop: Workshop, store: serve.Store) -> None:
    cache = workshop.cache
    attributes = derivations.attributes_in(job.builds[-1].text) if job.builds else {}
    outlined = outlines.read(cache, job.results, attributes)
    behind = cache.closure(outlined)
    taken = {path for build in job.builds for path in build.inputs}
    transfer.fetch({*job.inputs, *taken & behind.keys()} - outlined.keys(), cache, store)
    fetch_missing(job.downloads)
    outlines.add(outlined, behind, store, workshop.stand_ins)


def _gpu_flags(kind: str | None) -> list[str]:
    if kind in (None, "any"):
        return gpu.hook_flags() if kind else []
    if not devices(gpu.driver_root()) and kind not in gpu.offered_features(""):
        raise BuildError(f'it has GPU = "{kind}", and this worker shows no GPU. See `flakemill doctor --on`.')
    return [*gpu.hook_flags(), "--option", "system-features", str(kind)]
