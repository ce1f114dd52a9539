"""`build --on`: building on a cluster, whose workers also write the copies that `--out` asks for."""

from functools import partial
from pathlib import Path
from typing import Any

from flakemill.host import output
from flakemill.host.builds.this_machine import Settings
from flakemill.host.cluster import driver, manifests
from flakemill.host.cluster.cache import Cache
from flakemill.host.cluster.settings import chosen
from flakemill.host.handover import copy_by_workers
from flakemill.host.project.plan import Plan
from flakemill.results.manifest import Manifest


def build_on(
    on: str, flags: dict[str, Any], root: Path, plan: Plan, settings: Settings, copies: dict[str, str]
) -> dict[str, Manifest | None]:
    """`copies` has the location to write each target to. Returns the targets' manifests."""
    where = chosen(on, **flags)
    cache = Cache(where.cache)
    afterwards = [partial(copy_by_workers.write, plan.nodes[owner].path, copies[owner]) for owner in copies]
    driver.build_on(where, root, plan, cache, settings, afterwards)
    if not copies:
        output.note(f"The result is in {cache.folder}. `--out LOCATION` writes it as plain files.")
    return {owner: manifests.fetch(root, cache, plan.nodes[owner].path) for owner in plan.targets}
