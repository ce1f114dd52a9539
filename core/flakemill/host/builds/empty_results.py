"""Warning of a step that read data and kept no rows, which is nearly always a wrong glob or filter."""

import hashlib
from collections.abc import Iterable

from flakemill.builder.narhash import sri
from flakemill.host import nix, output
from flakemill.host.project.plan import Node, Plan
from flakemill.results.manifest import NAME, Manifest

_EMPTY_FILE = sri(hashlib.sha256().hexdigest())
# A file that flakemill cannot count may be the data if it is this large. A smaller one is taken for notes.
_UNCOUNTED_DATA = 1 << 20


def warn(plan: Plan, owners: Iterable[str]) -> None:
    """Look at these results, which are built, and at the steps that they read."""
    causes = {_first_empty(plan, plan.nodes[owner], owner) for owner in owners}
    for owner in sorted(filter(None, causes)):
        output.warning(
            f"{owner} has no rows, although its source has data. Check which files its commands read from "
            f"$dataset; `flakemill dropped {owner.removeprefix('datasets.')}` shows what its filters removed."
        )


def _first_empty(plan: Plan, node: Node, owner: str) -> str | None:
    """The step at which the rows were lost, if `node` has none."""
    if not _has_no_rows(node):
        return None
    while (src := node.src) and src["form"] == "from":
        node = plan.nodes[f"datasets.{src['from']}"]
        if _has_no_rows(node):
            owner = f"datasets.{src['from']}"
        elif node.step:
            return owner
    return owner if _source_has_data(node) else None


def _has_no_rows(node: Node) -> bool:
    folder = nix.real_path(node.path)
    if not node.step or not (folder / NAME).exists():  # what follows a step may have come from a cache
        return False
    manifest = Manifest.read(folder)
    sizes = [entry.size for entry in manifest.files.values() if entry.rows is None]
    rows = manifest.counts.get("rows")
    return not any(sizes) if rows is None else rows == 0 and max(sizes, default=0) < _UNCOUNTED_DATA


def _source_has_data(node: Node) -> bool:
    src, copy = node.src, node.local_source
    if isinstance(copy, dict):
        return any(nix.real_path(path).stat().st_size for path in copy.values())
    if copy:
        folder = nix.real_path(copy)
        return not folder.exists() or any(
            file.lstat().st_size for file in folder.rglob("*") if not file.is_dir()
        )
    hashes = src.get("files", {"": src.get("hash", "")}).values() if src else ()
    return any(sri(each) != _EMPTY_FILE for each in hashes)
