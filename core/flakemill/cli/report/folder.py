"""What `flakemill verify` says of a folder."""

from pathlib import Path

from flakemill._files import sha256_of
from flakemill.host import output
from flakemill.results import integrity, manifest


def report_on(folder: Path, *, as_json: bool) -> bool:
    """Print how `folder` compares with its manifest, and return whether it is intact."""
    found = integrity.check(folder)
    digest = sha256_of(folder / manifest.NAME)
    is_intact = not any(found)
    if as_json:
        verdict = "intact" if is_intact else "damaged"
        output.print_json([{"path": str(folder), "verdict": verdict, "manifest": digest, **found._asdict()}])
        return is_intact
    lines = [f"{folder} {'matches' if is_intact else 'does not match'} its manifest."]
    lines += [f"  {kind}: {name}" for kind, names in found._asdict().items() for name in names]
    lines.append(f"The manifest's SHA-256 is {digest}. Compare it with the sender's to rule out tampering.")
    print("\n".join(map(output.one_line, lines)))
    return is_intact
