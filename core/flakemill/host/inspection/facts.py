"""Everything that `show` reports, as data that JSON can hold. It is the same wherever the result lies."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from flakemill._sequences import listed
from flakemill.errors import FlakemillError
from flakemill.host.builds.result_lookup import Located
from flakemill.host.inspection import value_text
from flakemill.host.inspection.categories import label_names
from flakemill.host.inspection.inspected import InspectedResult, content_of, counts_of
from flakemill.host.inspection.lengths import Lengths
from flakemill.host.inspection.samples import samples
from flakemill.results.history import steps_in_order
from flakemill.results.manifest import FileEntry, Manifest, Step, content_digest, total_counts
from flakemill.tokenizers import BaseTokenizer
from flakemill.tokens.files import token_prefix

Facts = dict[str, Any]

_GROUPS = 3
_HISTOGRAMS = 4  # shared among the groups
_NOTES = 5
_TOLD = [
    "source",
    "uses",
    "shards",
    "cleaning",
    "drop",
    "pythonPath",
    "scripts",
    "env",
    "toolchain",
    "commands",
]
_TOLD += ["configuration", "gpu", "sandboxed"]


@dataclass
class _Group:
    """One table, over all the files that are its shards."""

    names: list[str] = field(default_factory=list)
    paths: list[Path | None] = field(default_factory=list)
    lengths: Lengths = field(default_factory=Lengths)
    samples: list[dict[str, Any]] = field(default_factory=list)


def gather(located: Located, sample_count: int, *, has_data: bool = True) -> Facts:
    """Without `has_data`, the folder holds only the manifest."""
    result = InspectedResult(located.path, located.inputs)
    manifest = result.manifest or Manifest(source=located.source, files={})
    files = {}
    for name, path in result.files.items():
        entry, size = result.listed.get(name), path.stat().st_size
        files[name] = entry if entry and entry.size == size else FileEntry(size, "", **counts_of(path))
    damaged = [name for name, entry in files.items() if not entry.sha256] if result.manifest else []
    problems = {"Missing or unreadable": result.unreadable, "Not as the manifest lists them": damaged}
    notes = [f"{what}: {value_text.clipped(', '.join(names))}" for what, names in problems.items() if names]
    if not has_data:
        files, notes = manifest.files, ["Its data is in a cache, so this tells only what its manifest does."]
    if manifest.earlier:
        notes.append("Its earlier steps are not on this machine. A copy from `build --out` tells them all.")
    steps = steps_in_order(manifest)
    *earlier, _ = steps
    for counts in (counts for step in steps.values() for counts in step.cleaning if not sample_count):
        counts.pop("commonest", None)  # lines of the data
    if unsandboxed := [name for name, step in steps.items() if step.sandboxed is False]:
        notes.append(
            f"{listed(unsandboxed, 5)} was built without the sandbox, so its commands could reach the "
            "network and the machine's files."
        )
    contents = _contents(result, files if has_data else {}, sample_count)
    told = msgspec.to_builtins(manifest)
    return {
        "name": manifest.name or located.owner or _folder_name(result),
        "prepared": bool(result.manifest),
        "frozen": located.frozen,
        "content": content_digest(manifest.files) if result.manifest else None,
        **{key: told[key] for key in _TOLD},
        "upstream": {name: told["upstream"][name] for name in earlier},
        "splits": result.splits if result.is_folder else [],
        "funnel": _funnel(steps, result) if result.manifest else [],
        "files": {
            name: {k: v for k, v in msgspec.to_builtins(it).items() if v != ""} for name, it in files.items()
        },
        "counts": {"files": len(files), "bytes": sum(it.size for it in files.values())}
        | total_counts(files.values()),
        **contents,
        "notes": [*notes, *contents["notes"], *manifest.warnings],
    }


def _funnel(steps: dict[str, Step], result: InspectedResult) -> list[Facts]:
    """What each step took in, dropped and passed on. A dataset that is only a source has no step."""
    splits: Counter[str] = Counter()
    for table in *result.tables, *result.token_tables, *result.pickle_tables:
        if table.split and table.rows is not None:
            splits[table.split] += table.rows
    return [
        {
            "name": name,
            "uses": step.uses,
            "source": step.source,
            "cleaning": step.cleaning,
            "counts": step.counts,
            "splits": dict(splits.most_common()) if step is result.manifest else {},
        }
        for name, step in steps.items()
        if step.cleaning or step.counts or step is result.manifest
    ]


def _folder_name(result: InspectedResult) -> str:
    return re.sub(r"^[0-9a-z]{32}-", "", result.path.resolve().name)


def _pattern(name: str) -> str:
    """The name with `*` for what tells the shards of one table apart."""
    return re.sub(r"\d+(-of-\d+)?(?=[^/]*\.[^/]*$)", "*", re.sub(r"^shards/[^/]+/", "shards/*/", name))


class _Reader:
    """Reads the few tables that are reported, with all their shards."""

    def __init__(self, result: InspectedResult, sample_count: int) -> None:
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
            group.paths.append(table.path)
            categories = group.lengths.categories
            categories.labels = categories.labels or label_names(table.path)
            if not group.samples:
                tokenizer = self._result.tokenizer_for(name, content)
                count = self._sample_count if len(self.groups) == 1 else min(self._sample_count, 1)
                group.samples = [
                    {"file": name + table.name, **it}
                    for it in samples(table, tokenizer, count, categories.labels)
                ]
                self.note([tokenizer] if tokenizer else content.tokenizers.values())
            group.lengths.add(table)
        if not content.tables:
            self.note(content.tokenizers.values())

    def note(self, tokenizers: Iterable[BaseTokenizer]) -> None:
        self.tokenizers |= {tokenizer.fingerprint: tokenizer for tokenizer in tokenizers}


def _categories(group: _Group, *, with_data: bool) -> list[Facts]:
    categories = group.lengths.categories
    is_complete = group.lengths.complete or categories.count_in_full(group.paths)
    return [column | {"complete": is_complete} for column in categories.columns(with_data=with_data)]


def _contents(result: InspectedResult, files: dict[str, FileEntry], sample_count: int) -> Facts:
    reader, notes = _Reader(result, sample_count), list[str]()
    sizes: Counter[str] = Counter()
    for name, entry in files.items():
        sizes[_pattern(name)] += entry.size
    # Tokens, then other counted data, then the rest, and the largest first: that is what a reader came for.
    for name in sorted(
        files, key=lambda it: (files[it].tokens is None, files[it].rows is None, -sizes[_pattern(it)])
    ):
        path = result.files[name]
        prefix = token_prefix(path)
        if prefix and str(path) != f"{prefix}.bin":
            continue
        try:
            if len(notes) < _NOTES and reader.wants(name, has_rows=files[name].rows is not None):
                reader.read(name)
        except FlakemillError as error:
            # By its name in the result, as the report must not depend on where that lies.
            notes.append(str(error).replace(f"{path.parent}/", ""))
    titled = {
        (pattern if len(group.names) > 1 else group.names[0]) + place: group
        for (pattern, place), group in reader.groups.items()
    }
    categories = [
        {"files": title, **column}
        for title, group in titled.items()
        for column in _categories(group, with_data=sample_count > 0)
    ]
    counted = {(it["files"], it["column"]) for it in categories if len(it["values"]) > 1}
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
            {"files": title, **histogram}
            for title, group in titled.items()
            for histogram in group.lengths.histograms(_HISTOGRAMS // len(reader.groups))
            if (title, histogram["column"]) not in counted
        ],
        "categories": categories,
        "samples": [sample for group in reader.groups.values() for sample in group.samples],
        "notes": notes,
    }
