"""Everything that `show` reports, as data that JSON can hold. It is the same wherever the result lies."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flakemill.cli.report.lengths import Lengths
from flakemill.cli.report.samples import samples
from flakemill.errors import FlakemillError, FormatError
from flakemill.host.builds.result_lookup import Located
from flakemill.host.inspection import value_text
from flakemill.host.inspection.funnel import funnel
from flakemill.host.inspection.result import Result, content_of, counts_of
from flakemill.results.manifest import NAME, Manifest, content_digest, total_counts
from flakemill.tokenizers import BaseTokenizer
from flakemill.tokens.files import token_prefix

Facts = dict[str, Any]

_GROUPS = 3
_HISTOGRAMS = 4  # shared among the groups
_NOTES = 5
_COUNTS = ("tokens", "rows")

# The parts of a manifest that the report relies on. Any may be absent, unless its name ends in "!".
_PIN = {"rev": str, "hash": str, "include": [str], "files": {"*": str}}
_CLEANING = [
    {
        "operation!": str,
        "in!": int,
        "out!": int,
        "dropped!": {"*": int},
        "parts": {"*": int},
        "redacted": {"*": int},
    }
]
_SHAPES: dict[str, Any] = {
    "name": str,
    "source": _PIN,
    "uses": [str],
    "upstream": {
        "*": {"source": _PIN, "uses": [str], "content": str, "counts": {"*": int}, "cleaning": _CLEANING}
    },
    "counts": {"*": int},
    "shards": [str],
    "warnings": [str],
    "scripts": {"*": str},
    "pythonPath": [{"*": str}],
    "commands": str,
    "env": {"*": str},
    "toolchain": {"name!": str, "versions!": {"*": str}},
    "files": {"*": {"rows": int, "tokens": int}},
    "cleaning": _CLEANING,
}


def _fits(value: object, shape: Any, *, required: bool = False) -> bool:
    if value is None:
        return not required
    if isinstance(shape, type):
        return isinstance(value, shape)
    if isinstance(shape, list):
        return isinstance(value, list) and all(_fits(item, shape[0], required=True) for item in value)
    if not isinstance(value, dict):
        return False
    if "*" in shape:
        return all(_fits(item, shape["*"], required=True) for item in value.values())
    return all(
        _fits(value.get(key.rstrip("!")), part, required=key[-1] == "!") for key, part in shape.items()
    )


@dataclass
class _Group:
    """One table, over all the files that are its shards."""

    names: list[str] = field(default_factory=list)
    lengths: Lengths = field(default_factory=Lengths)
    samples: list[dict[str, Any]] = field(default_factory=list)


def require_readable(manifest: Manifest, folder: Path) -> None:
    if wrong := [key for key, shape in _SHAPES.items() if not _fits(manifest.get(key), shape)]:
        raise FormatError(
            f"{folder / NAME} is damaged: `{wrong[0]}` is malformed. Build or copy the result again."
        )


def gather(located: Located, sample_count: int) -> Facts:
    result = Result(located.path, located.inputs)
    manifest: Manifest = result.manifest or {}
    require_readable(manifest, result.path)
    listed = manifest.get("files") or {}
    files = {}
    for name, path in result.files.items():
        size = path.stat().st_size
        files[name] = (
            listed[name] if listed.get(name, {}).get("size") == size else {"size": size, **counts_of(path)}
        )
    contents = _contents(result, files, sample_count)
    contents["notes"] += manifest.get("warnings") or []
    if manifest and (damaged := sorted(name for name in files if listed.get(name) != files[name])):
        contents["notes"].insert(
            0, f"Not as the manifest lists them: {value_text.clipped(', '.join(damaged))}"
        )
    if result.unreadable:
        contents["notes"].insert(
            0, f"Missing or unreadable: {value_text.clipped(', '.join(result.unreadable))}"
        )
    return {
        "name": manifest.get("name") or located.owner or _folder_name(result),
        "prepared": bool(manifest),
        "frozen": located.frozen,
        "content": content_digest(listed) if manifest else None,
        "source": manifest.get("source") if manifest else located.source,
        **{key: manifest.get(key) or [] for key in ("uses", "shards", "cleaning", "drop", "pythonPath")},
        **{key: manifest.get(key) or {} for key in ("upstream", "scripts", "env")},
        **{key: manifest.get(key) for key in ("toolchain", "commands", "configuration", "gpu", "sandboxed")},
        "funnel": funnel(manifest) if manifest else [],
        "files": files,
        "counts": {"files": len(files), "bytes": sum(it["size"] for it in files.values())}
        | total_counts(files),
        **contents,
    }


def _folder_name(result: Result) -> str:
    return re.sub(r"^[0-9a-z]{32}-", "", result.path.resolve().name)


def _pattern(name: str) -> str:
    """The name with `*` for what tells the shards of one table apart."""
    return re.sub(r"\d+(-of-\d+)?(?=[^/]*\.[^/]*$)", "*", re.sub(r"^shards/[^/]+/", "shards/*/", name))


class _Reader:
    """Reads the few tables that are reported, with all their shards."""

    def __init__(self, result: Result, sample_count: int) -> None:
        self._result, self._sample_count = result, sample_count
        self.groups: dict[tuple[str, str], _Group] = {}
        self.tokenizers: dict[str, BaseTokenizer] = {}

    def wants(self, name: str, *, has_rows: bool) -> bool:
        is_shard = any(pattern == _pattern(name) for pattern, _ in self.groups)
        return is_shard or not self.groups or (has_rows and len(self.groups) < _GROUPS)

    def read(self, name: str) -> None:
        content = content_of(self._result.files[name])
        for table in content.tables:
            key = _pattern(name), table.name
            if key not in self.groups and len(self.groups) == _GROUPS:
                continue
            group = self.groups.setdefault(key, _Group())
            group.names.append(name)
            if not group.samples:
                tokenizer = self._result.tokenizer_for(name, content)
                count = self._sample_count if len(self.groups) == 1 else min(self._sample_count, 1)
                group.samples = [{"file": name + table.name, **it} for it in samples(table, tokenizer, count)]
                self.note([tokenizer] if tokenizer else content.tokenizers.values())
            group.lengths.add(table)
        if not content.tables:
            self.note(content.tokenizers.values())

    def note(self, tokenizers: Iterable[BaseTokenizer]) -> None:
        self.tokenizers |= {tokenizer.fingerprint: tokenizer for tokenizer in tokenizers}


def _contents(result: Result, files: dict[str, Any], sample_count: int) -> Facts:
    reader, notes = _Reader(result, sample_count), list[str]()
    sizes: Counter[str] = Counter()
    for name, entry in files.items():
        sizes[_pattern(name)] += entry["size"]
    # Tokens, then other counted data, then the rest, and the largest first: that is what a reader came for.
    for name in sorted(
        files, key=lambda it: (*(key not in files[it] for key in _COUNTS), -sizes[_pattern(it)])
    ):
        path = result.files[name]
        prefix = token_prefix(path)
        if prefix and str(path) != f"{prefix}.bin":
            continue
        try:
            if len(notes) < _NOTES and reader.wants(name, has_rows="rows" in files[name]):
                reader.read(name)
        except FlakemillError as error:
            # By its name in the result, as the report must not depend on where that lies.
            notes.append(str(error).replace(f"{path.parent}/", ""))
    return {
        "tokenizers": [
            {
                "class": type(tokenizer).__name__,
                "vocab_size": tokenizer.vocab_size,
                "fingerprint": fingerprint,
            }
            for fingerprint, tokenizer in reader.tokenizers.items()
        ],
        "lengths": [
            {"files": (pattern if len(group.names) > 1 else group.names[0]) + place, **histogram}
            for (pattern, place), group in reader.groups.items()
            for histogram in group.lengths.histograms(_HISTOGRAMS // len(reader.groups))
        ],
        "samples": [sample for group in reader.groups.values() for sample in group.samples],
        "notes": notes,
    }
