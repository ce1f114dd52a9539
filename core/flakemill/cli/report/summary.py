"""The few lines that end a build."""

from flakemill._sequences import counted, first_of
from flakemill.builder import sandbox
from flakemill.host import output
from flakemill.results.manifest import Manifest

_LISTED = 8


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.95:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} TB"


def print_summary(owner: str, manifest: Manifest) -> None:
    files = manifest.files
    totals = [counted(count, key.removesuffix("s")) for key, count in manifest.counts.items()]
    totals.append(f"{counted(len(files), 'file')} ({size(sum(entry.size for entry in files.values()))})")
    if manifest.shards:
        totals.append(counted(len(manifest.shards), "shard"))
    output.note(f"{owner}: {', '.join(totals)}")
    for entry in manifest.cleaning:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in entry["dropped"].items())
        dropped = f"; dropped {reasons}" if reasons else ""
        output.note(f"  {entry['operation']}: {entry['in']:,} in, {entry['out']:,} out{dropped}")
    for line in first_of([f"{name}  {size(entry.size)}" for name, entry in files.items()], _LISTED):
        output.note(f"  {line}")
    for warning in manifest.warnings:
        output.warning(warning)
    if not manifest.sandboxed:
        output.warning(f"{owner}: {sandbox.WARNING}")
