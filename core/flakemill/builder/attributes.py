"""What Nix hands to a builder whose derivation has `__structuredAttrs`."""

import json
from pathlib import Path
from typing import Any


def read_attributes() -> tuple[dict[str, Any], Path]:
    """The derivation's attributes, and where its result goes."""
    # Not by NIX_ATTRS_JSON_FILE, which in Nix 2.8 names the file's place outside the sandbox.
    attributes = json.loads(Path(".attrs.json").read_bytes())
    return attributes, Path(attributes["outputs"]["out"])
