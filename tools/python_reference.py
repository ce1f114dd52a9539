"""Writes docs/reference/python.md from the signatures and docstrings of the public names."""

import inspect
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import flakemill

PAGE = Path(__file__).parents[1] / "docs/reference/python.md"
# For each folder of the package: its heading, and where the manual tells how to use it.
SECTIONS = {
    "records": ("Records", "[Reading files](../guides/reading.md) and [Records](../guides/records.md)"),
    "curation": ("Curation", "[Curating web text](../guides/curation.md) and [its rules](curation.md)"),
    "tokenizers": ("Tokenizers", "[Tokenizers](../guides/tokenizers.md)"),
    "tokens": ("Token files", "[Loading](../guides/loading.md#token-files)"),
    "loading": ("Loading", "[Loading](../guides/loading.md) and [Fine-tuning](../guides/fine-tuning.md)"),
    "opening": ("Opening a result", "[Notebooks and SQL](../guides/querying.md)"),
    "results": ("Results", "[Inspecting](../guides/inspecting.md)"),
}
INTRODUCTION = """\
# Python

<!-- `python -m tools.python_reference` writes this page from the source. -->

Everything public imports from `flakemill`, and is on this page. Other modules are private and may move.
PyTorch is never required. Every error that we raise is a `FlakemillError`, and also the built-in error that
you would expect."""
CONSTANTS = {"HAS_C_BACKEND": "Always true, as the compiled core is part of every installation."}
WIDTH = 110


def call(name: str, function: Callable[..., Any]) -> str:
    """How it is called, without types, which Python's versions spell differently."""
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    lines = [name]
    for word in str(inspect.Signature(bare)).replace(", ", ",\0 ").split("\0"):
        if len(lines[-1] + word) > WIDTH:
            lines.append("   ")
        lines[-1] += word
    return "\n".join(lines)


def members(owner: type, described: dict[object, str]) -> Iterator[str]:
    """Those that have a docstring. One that several classes share is described under the first."""
    shared: dict[str, list[str]] = {}
    for name in sorted(name for name in dir(owner) if not name.startswith("_")):
        member = inspect.getattr_static(owner, name)
        is_attribute = isinstance(member, property | cached_property)
        if not (is_attribute or inspect.isroutine(member)) or not (
            text := inspect.getdoc(getattr(owner, name))
        ):
            continue
        if (first := described.setdefault(member, owner.__name__)) != owner.__name__:
            shared.setdefault(first, []).append(f"`{name}`")
            continue
        spelt = name if is_attribute else " ".join(call(name, getattr(owner, name)).split())
        yield f"**`{owner.__name__}.{spelt}`**\n{text}"
    for first, names in shared.items():
        yield f"These are as for [`{first}`](#{first.lower()}): {', '.join(names)}."


def entry(name: str, described: dict[object, str]) -> Iterator[str]:
    yield f"### `{name}`"
    if name in CONSTANTS:
        yield CONSTANTS[name]
        return
    value = getattr(flakemill, name)
    yield f"```text\n{call(name, value)}\n```"
    if not (text := inspect.getdoc(value)):
        raise SystemExit(f"error: flakemill.{name} needs a docstring.")
    yield text
    if inspect.isclass(value):
        yield from members(value, described)


def page() -> str:
    parts, described = [INTRODUCTION], dict[object, str]()
    for folder, (heading, guides) in SECTIONS.items():
        parts += [f"## {heading}", f"For examples, see {guides}."]
        for name in sorted(flakemill._EXPORTS[folder], key=str.lower):
            parts += entry(name, described)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
