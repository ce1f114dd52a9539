"""Reading .drv files. Their syntax is the same in every Nix, unlike their JSON."""

import json
import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from flakemill.host.nix import store_paths

_START = re.compile(r'\ADerive\(\[(.*?)\],\[(.*?)\],\[([^]]*)\],"')
_PATH = re.compile(r'"(/[^"]+)"')
_ATTRIBUTES = re.compile(r'\("__json",("(?:[^"\\]++|\\.)*+")\)')
# Whatever runs in a toolchain has the first, and the locked toolchain's downloads the second.
_MARKS = ("FLAKEMILL_CYTHON_VERSION", "builtin:Part of the locked toolchain")


@dataclass(frozen=True)
class Derivation:
    outputs: list[str]
    derivations: list[str]  # whose outputs it takes
    sources: list[str]  # what evaluating put in the store for it
    is_ours: bool  # and not, say, a package of nixpkgs


@cache
def read(path: str) -> Derivation:
    text = store_paths.real_path(path).read_text(encoding="latin-1")
    outputs, inputs, sources = (_PATH.findall(part) for part in _START.findall(text)[0])
    is_ours = store_paths.name_of(path).startswith("flakemill-") or any(mark in text for mark in _MARKS)
    return Derivation(outputs, inputs, sources, is_ours)


def attributes(path: str) -> dict[str, Any]:
    """Those of a derivation with `__structuredAttrs`, as its builder gets them. Any other has none."""
    written = _ATTRIBUTES.search(store_paths.real_path(path).read_text("utf-8", "surrogateescape"))
    return dict(json.loads(json.loads(written[1], strict=False))) if written else {}
