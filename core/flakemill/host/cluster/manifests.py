"""The manifests of results that lie in a cache, kept on this machine so that `show` needs no data."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from flakemill._files import write_json
from flakemill.errors import MissingFileError
from flakemill.host import nix
from flakemill.host.builds import result_lookup
from flakemill.host.builds.last_build import project_state
from flakemill.host.builds.result_lookup import Located
from flakemill.host.project import flake, source_overrides
from flakemill.results.manifest import NAME, Manifest

if TYPE_CHECKING:
    from flakemill.host.cluster.cache import Cache


def _folder(root: Path) -> Path:
    return project_state(root) / "in-caches"


def fetch(root: Path, cache: "Cache", path: str) -> Manifest | None:
    from flakemill.host.cluster.outlines import whole_manifest  # which needs the optional packages

    if manifest := whole_manifest(cache, path):
        write_json(_folder(root) / Path(path).name / NAME, manifest.as_json(), sort_keys=True)
    return manifest


def locate(
    name: str, folder: Path, toolchain: str | None, src: Sequence[str], cache: "Cache | None"
) -> Located | None:
    """A folder with only the manifest, if the result is not here but in `cache` or from a cluster."""
    if not result_lookup.is_name(name, folder):
        return None
    root = result_lookup.root_for(name, folder)
    if not cache and not _folder(root).exists():
        return None
    sources = source_overrides.parse(src, [name])
    plan = flake.plan(root, [name], toolchain, sources, allow_stale=True, for_workers=True)
    path = plan.nodes[owner := plan.only_target(name)].path
    if not nix.missing([path]):
        return None
    if cache and not (cache.entry(path) and fetch(root, cache, path)):
        raise MissingFileError(f"{cache.folder} has no manifest of {owner} as the flake now declares it.")
    kept = _folder(root) / Path(path).name
    return Located(kept, owner) if (kept / NAME).exists() else None
