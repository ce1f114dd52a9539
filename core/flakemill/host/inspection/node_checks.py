"""The checks behind `flakemill doctor --on`, which run on one of the cluster's workers."""

import secrets
import socket
import subprocess
from collections.abc import Iterator
from functools import partial
from importlib.metadata import version

from flakemill.errors import FlakemillError
from flakemill.host.cluster import driver
from flakemill.host.cluster.cache import Cache
from flakemill.host.cluster.settings import chosen
from flakemill.host.cluster.workshop import Workshop
from flakemill.host.inspection import health_checks
from flakemill.host.inspection.health_checks import Finding

_NETWORK_DISKS = ("nfs", "lustre", "gpfs", "fhgfs", "beegfs", "ceph", "cifs", "smb", "fuse", "panfs")


def run_all(on: str, location: str | None) -> Iterator[tuple[str, Finding]]:
    cluster = chosen(on, cache=location)
    cache = Cache(cluster.cache)
    try:
        cache.create()
        yield from driver.ask_a_worker(cluster, cache, _on_the_node, version("flakemill")).items()
    except FlakemillError as error:
        yield "worker", Finding("failed", str(error), "Mend that, and run `flakemill doctor --on` again.")


def _on_the_node(drivers_version: str, workshop: Workshop) -> dict[str, Finding]:
    worker = Finding("ok", f"{socket.gethostname()} has flakemill {version('flakemill')}.")
    if version("flakemill") != drivers_version:
        worker = Finding("failed", worker.detail, f"Install flakemill {drivers_version} there.")
    own = {"scratch": partial(_scratch, workshop), "cache": partial(_cache, workshop.cache)}
    return {"worker": worker, **dict(health_checks.run_on_a_worker(own))}


def _scratch(workshop: Workshop) -> Finding:
    command = ["stat", "--file-system", "--format=%T", str(workshop.folder)]
    kind = subprocess.run(command, capture_output=True, text=True).stdout.strip()
    free = health_checks.free_bytes(workshop.folder)
    detail = f"{workshop.folder}, on {kind}, with {free / 10**9:.1f} GB free."
    fix = "Set `scratch` in [clusters.NAME] to a folder on a large disk of the node's own."
    if kind.startswith(_NETWORK_DISKS) or free < 10**9:  # a store is SQLite, and the toolchain takes 0.7 GB
        return Finding("failed", detail, fix)
    return Finding("warning", detail, fix) if kind == "tmpfs" or free < 5 * 10**9 else Finding("ok", detail)


def _cache(cache: Cache) -> Finding:
    name = f"nar/.{secrets.token_hex(8)}.partial"
    try:
        cache.require_present()
        cache.folder.write(name, [])
        cache.folder.remove(name)
    except FlakemillError as error:
        return Finding("failed", str(error), "Mount it on the nodes, or give them the bucket's credentials.")
    return Finding("ok", f"The node can read and write {cache.folder}. Your key is {cache.keys.public}")
