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
) -> Located | dict[str, Path | None] | None:
    """As `locate_entries`, with only the manifest of a result that is in `cache` or from a cluster.

    None if no result is of that kind.
    """
    if not result_lookup.is_name(name, folder):
        return None
    root = result_lookup.root_for(name, folder)
    if not cache and not _folder(root).exists():
        return None
    sources = source_overrides.parse(src, [name])
    plan = flake.plan(root, [name], toolchain, sources, allow_stale=True, for_workers=True)
    paths = {owner: plan.nodes[owner].path for owner in plan.targets}
    absent = nix.missing(paths.values())
    fetched = [path for path in absent if cache and cache.entry(path) and fetch(root, cache, path)]
    if cache and not fetched and absent == set(paths.values()):
        raise MissingFileError(
            f"{cache.folder} has no manifest of {', '.join(paths)} as the flake now declares it."
        )
    kept = {path: it for path in absent if ((it := _folder(root) / Path(path).name) / NAME).exists()}
    if not kept:
        return None
    if len(paths) == 1:
        return Located(kept[absent.pop()], plan.targets[0])
    return {owner: kept.get(path) if path in absent else nix.real_path(path) for owner, path in paths.items()}
