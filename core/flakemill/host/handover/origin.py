"""What a card tells of a result: its manifest, and what only the flake and Git know."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from flakemill.builder.narhash import nar_hash
from flakemill.host import nix
from flakemill.host.builds import checks
from flakemill.host.project import git_files
from flakemill.host.project.plan import Node, Plan
from flakemill.results.history import for_sharing, with_history
from flakemill.results.manifest import NAME, Manifest


class ExportOrigin(NamedTuple):
    manifest: Manifest  # as it may be shared
    about: dict[str, str | None]
    sources: dict[str, dict[str, Any]]  # by dataset: its `pin`, `license` and `description`
    toolchain: str
    commit: str | None
    is_dirty: bool
    replaced: list[str]  # the datasets whose source `--src` replaced
    checks: Mapping[str, Sequence[tuple[str, str]]] = {}  # by dataset, those that passed


def origin_of(root: Path, plan: Plan, replaced: list[str]) -> ExportOrigin:
    (owner,) = plan.targets
    node = plan.nodes[owner]
    sources = {
        other.removeprefix("datasets."): {"pin": _manifest(other, each).source, **each.about}
        for other, each in sorted(plan.nodes.items())
        if each.src and each.src["form"] != "from"
    }
    manifest = for_sharing(with_history(_manifest(owner, node), nix.real_path(node.path)))
    commit, is_dirty = git_files.head(root)
    return ExportOrigin(
        manifest, node.about, sources, plan.toolchain.name, commit, is_dirty, replaced, checks.passed(plan)
    )


def _manifest(owner: str, node: Node) -> Manifest:
    """A dataset that is only a download or a folder has none, nor has one that a binary cache spared us."""
    folder = nix.real_path(node.path)
    if (node.step or (node.src or {}).get("form") == "from") and (folder / NAME).exists():
        return replace(Manifest.read(folder), name=owner)  # which may be another name for that result
    # A folder or a bucket is named as this machine finds it, which is nobody else's business.
    pin = {key: value for key, value in (node.src or {}).items() if key not in ("path", "location")}
    if pin.get("form") == "local" and not node.step and folder.exists():
        pin["hash"] = nar_hash(folder, follow_links=True)
    return Manifest(name=owner, source=pin, files={})
