"""Running a builder on what Nix hands to it: the structured attributes of its derivation."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from flakemill.builder import log

Attributes = dict[str, Any]


def read_attributes() -> Attributes:
    # Not by NIX_ATTRS_JSON_FILE, which in Nix 2.8 names the file's place outside the sandbox.
    return dict(json.loads(Path(".attrs.json").read_bytes()))


def run_builder(build: Callable[[Attributes, Path], None]) -> None:
    """Call `build` with the derivation's attributes, and the path where its result goes."""
    attributes = read_attributes()
    log.run_main(lambda: build(attributes, Path(attributes["outputs"]["out"])))
