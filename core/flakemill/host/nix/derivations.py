"""Reading .drv files. Their syntax is the same in every Nix, unlike their JSON."""

import ast
import json
import os
import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from flakemill.host.nix import store_paths

_START = re.compile(r'\ADerive\(\[(.*?)\],\[(.*?)\],\[([^]]*)\],"')
_PATH = re.compile(r'"(/[^"]+)"')
_OUTPUT = re.compile(r'\("([^"]+)","(/[^"]+)"')
_INPUT = re.compile(r'\("(/[^"]+)",\["([^]]*)"\]\)')
_ATTRIBUTES = re.compile(r'\("__json",("(?:[^"\\]++|\\.)*+")\)')
_STDENV = re.compile(r'\("stdenv",|\\"stdenv\\":')
_RUNS_A_MODULE = r"\"module\":\"flakemill."


@dataclass(frozen=True)
class Derivation:
    named_outputs: dict[str, str]
    taken: dict[str, list[str]]  # the names of the outputs that it takes, by derivation
    sources: list[str]  # what evaluating put in the store for it
    is_fixed: bool  # its output is known by a hash, as a download is
    is_package: bool  # of nixpkgs, where each has a `stdenv`. None of ours does
    is_recipe: bool  # it fetches or makes data, and is no part of a toolchain

    @property
    def outputs(self) -> list[str]:
        return list(self.named_outputs.values())

    @property
    def derivations(self) -> list[str]:
        return list(self.taken)


def text_of(path: str) -> str:
    """With a character for each byte."""
    return store_paths.real_path(path).read_bytes().decode("latin-1")


def fields(text: str) -> Any:
    """Outputs, input derivations, sources, system, builder, arguments and variables."""
    return ast.literal_eval(text.removeprefix("Derive"))


def command_of(path: str) -> list[str]:
    """Its builder, and the arguments."""
    *_, builder, arguments, _ = fields(text_of(path))
    return [os.fsdecode(word.encode("latin-1")) for word in (builder, *arguments)]


@cache
def read(path: str) -> Derivation:
    text = text_of(path)
    parts = _START.findall(text)[0]
    outputs, sources = dict(_OUTPUT.findall(parts[0])), _PATH.findall(parts[2])
    inputs = {other: names.split('","') for other, names in _INPUT.findall(parts[1])}
    is_fixed, is_package = not parts[0].endswith(',"")'), bool(_STDENV.search(text))
    return Derivation(outputs, inputs, sources, is_fixed, is_package, _RUNS_A_MODULE in text)


def outputs_taken(path: str, other: str) -> list[str]:
    """Those outputs of the derivation `other` that the derivation `path` takes."""
    return [read(other).named_outputs[name] for name in read(path).taken.get(other, ())]


def inputs_of(path: str) -> dict[str, str]:
    """The outputs of other derivations that it takes, each with its derivation."""
    return {output: other for other in read(path).taken for output in outputs_taken(path, other)}


def attributes(path: str) -> dict[str, Any]:
    """Those of a derivation with `__structuredAttrs`, as its builder gets them. Any other has none."""
    return attributes_in(text_of(path))


def attributes_in(text: str) -> dict[str, Any]:
    written = _ATTRIBUTES.search(text.encode("latin-1").decode("utf-8", "surrogateescape"))
    return dict(json.loads(json.loads(written[1], strict=False))) if written else {}
