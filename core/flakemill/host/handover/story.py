"""What a card tells of a result: its manifest, and what only the flake and Git know."""

from pathlib import Path
from typing import Any, NamedTuple

from flakemill.builder.narhash import nar_hash
from flakemill.host import nix
from flakemill.host.project import git_files
from flakemill.host.project.plan import Node, Plan
from flakemill.results.manifest import NAME, Manifest, read_manifest


class Story(NamedTuple):
    name: str
    manifest: Manifest
    about: dict[str, str | None]
    sources: dict[str, dict[str, Any]]  # by dataset: its `pin`, `license` and `description`
    toolchain: str
    commit: str | None
    is_dirty: bool
    replaced: list[str]  # the datasets whose source `--src` replaced


def story_of(root: Path, plan: Plan, replaced: list[str]) -> Story:
    (owner,) = plan.targets
    nodes = plan.nodes
    sources = {
        other.removeprefix("datasets."): {"pin": _manifest(other, node)["source"], **node.about}
        for other, node in sorted(nodes.items())
        if node.src and node.src["form"] != "from"
    }
    return Story(
        owner.removeprefix("datasets."),
        _manifest(owner, nodes[owner]),
        nodes[owner].about,
        sources,
        plan.toolchain.name,
        *git_files.head(root),
        replaced,
    )


def _manifest(owner: str, node: Node) -> Manifest:
    """A dataset without a step has none, and one that a binary cache spared us has none here."""
    folder = nix.real_path(node.path)
    if node.step and (folder / NAME).exists():
        return read_manifest(folder)
    # A folder or a bucket is named as this machine finds it, which is nobody else's business.
    pin = {key: value for key, value in (node.src or {}).items() if key not in ("path", "location")}
    if pin.get("form") == "local" and not node.step and folder.exists():
        pin["hash"] = nar_hash(folder, follow_links=True)
    return {
        "name": owner,
        "source": pin,
        "uses": [],
        "upstream": {},
        "files": {},
        "counts": {},
        "cleaning": [],
    }
