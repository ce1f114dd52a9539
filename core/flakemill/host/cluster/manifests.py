"""The manifests of results that lie in a cache, kept on this machine so that `show` needs no data."""

from pathlib import Path

from flakemill._files import write_json
from flakemill.errors import MissingFileError
from flakemill.host import nix
from flakemill.host.builds.result_lookup import manifests_from_caches
from flakemill.host.cluster.cache import Cache
from flakemill.host.cluster.outlines import whole_manifest
from flakemill.host.project.plan import Plan
from flakemill.results.manifest import NAME, Manifest


def fetch(root: Path, cache: Cache, path: str) -> Manifest | None:
    if manifest := whole_manifest(cache, path):
        write_json(manifests_from_caches(root) / Path(path).name / NAME, manifest.as_json(), sort_keys=True)
    return manifest


def fetch_absent(location: str, root: Path, plan: Plan) -> None:
    """Those of the plan's targets that are not in the store."""
    cache = Cache(location)
    paths = {plan.nodes[owner].path for owner in plan.targets}
    absent = nix.missing(paths)
    fetched = [path for path in absent if cache.entry(path) and fetch(root, cache, path)]
    if not fetched and absent == paths:
        raise MissingFileError(
            f"{cache.folder} has no manifest of {', '.join(plan.targets)} as the flake now declares it."
        )
