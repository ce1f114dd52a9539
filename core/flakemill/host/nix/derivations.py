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
_STDENV = re.compile(r'\("stdenv",|\\"stdenv\\":')
_RUNS_A_MODULE = r"\"module\":\"flakemill."
# Whatever runs in a toolchain has the first, and the locked toolchain's downloads the second.
_MARKS = ("FLAKEMILL_CYTHON_VERSION", "builtin:Part of the locked toolchain")


@dataclass(frozen=True)
class Derivation:
    outputs: list[str]
    derivations: list[str]  # whose outputs it takes
    sources: list[str]  # what evaluating put in the store for it
    is_ours: bool  # and not, say, a package of nixpkgs
    is_fixed: bool  # its output is known by a hash, as a download is
    is_package: bool  # of nixpkgs, where each has a `stdenv`
    is_recipe: bool  # it fetches or makes data, and is no part of a toolchain


@cache
def read(path: str) -> Derivation:
    text = store_paths.real_path(path).read_text(encoding="latin-1")
    parts = _START.findall(text)[0]
    outputs, inputs, sources = map(_PATH.findall, parts)
    is_ours = store_paths.name_of(path).startswith("flakemill-") or any(mark in text for mark in _MARKS)
    is_fixed, is_package = not parts[0].endswith(',"")'), bool(_STDENV.search(text))
    return Derivation(outputs, inputs, sources, is_ours, is_fixed, is_package, _RUNS_A_MODULE in text)


def outputs_taken(path: str, other: str) -> list[str]:
    """Those outputs of the derivation `other` that the derivation `path` names."""
    text = store_paths.real_path(path).read_text(encoding="latin-1")
    return [output for output in read(other).outputs if output in text]


def attributes(path: str) -> dict[str, Any]:
    """Those of a derivation with `__structuredAttrs`, as its builder gets them. Any other has none."""
    written = _ATTRIBUTES.search(store_paths.real_path(path).read_text("utf-8", "surrogateescape"))
    return dict(json.loads(json.loads(written[1], strict=False))) if written else {}
