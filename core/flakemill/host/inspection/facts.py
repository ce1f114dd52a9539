"""Everything that `show` reports, as data that JSON can hold. It is the same wherever the result lies."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from flakemill._sequences import listed
from flakemill.errors import FlakemillError
from flakemill.formats.names import format_of
from flakemill.host.builds.result_lookup import Located
from flakemill.host.inspection import value_text
from flakemill.host.inspection.categories import label_names
from flakemill.host.inspection.inspected import InspectedResult, content_of, totals
from flakemill.host.inspection.lengths import Lengths
from flakemill.host.inspection.samples import samples
from flakemill.results.history import steps_in_order
from flakemill.results.manifest import FileEntry, Manifest, Step, content_digest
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
class _Measured:
    """One table, over all the files that are its shards."""

    lengths: Lengths = field(default_factory=Lengths)
    paths: list[Path | None] = field(default_factory=list)
    samples: list[Facts] = field(default_factory=list)


def gather(located: Located, sample_count: int, *, has_data: bool = True) -> Facts:
    """Without `has_data`, the folder holds only the manifest."""
    result = InspectedResult(located.path, located.inputs)
    manifest = result.manifest or Manifest(source=located.source, files={})
    files = result.entries(read=False)
    damaged = [name for name in result.damaged(files) if name in files]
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
        "name": manifest.name or located.owner or re.sub(r"^[0-9a-z]{32}-", "", result.path.resolve().name),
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
        "counts": totals(files.values()),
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


def _shards_by_table(result: InspectedResult, files: dict[str, FileEntry]) -> list[list[str]]:
    """Tokens, then other counted data, then the rest, and the largest first, as a reader would look."""
    tables: dict[object, list[str]] = {}
    for name in filter(files.__contains__, result.places | files):
        prefix = token_prefix(result.files[name])
        if not prefix or str(result.files[name]) == f"{prefix}.bin":
            tables.setdefault((result.table_of(name), format_of(name) or Path(name).suffix), []).append(name)

    def rank(names: list[str]) -> tuple[bool, bool, int]:
        counts = totals([files[name] for name in names])
        return "tokens" not in counts, "rows" not in counts, -counts["bytes"]

    return sorted(tables.values(), key=rank)


def _contents(result: InspectedResult, files: dict[str, FileEntry], sample_count: int) -> Facts:
    """Reads the few tables that are reported, with all their shards."""
    measured: dict[str, _Measured] = {}  # by title
    tokenizers: dict[str, BaseTokenizer] = {}  # by fingerprint

    def read(name: str, names: list[str]) -> None:
        content = content_of(result.files[name])
        tokenizers.update({it.fingerprint: it for it in content.tokenizers.values()})
        for table in content.tables:
            title = listed([names[0] + table.name, *names[1:]], 1)
            if title not in measured and len(measured) == _GROUPS:
                continue
            group = measured.setdefault(title, _Measured())
            group.paths.append(table.path)
            categories = group.lengths.categories
            categories.labels = categories.labels or label_names(table.path)
            if not group.samples:
                if tokenizer := result.tokenizer_for(name, content):
                    tokenizers[tokenizer.fingerprint] = tokenizer
                count = sample_count if len(measured) == 1 else min(sample_count, 1)
                found = samples(table, tokenizer, count, categories.labels)
                group.samples = [{"file": name + table.name, **it} for it in found]
            group.lengths.add(table)

    notes: list[str] = []
    for names in _shards_by_table(result, files):
        if len(measured) == _GROUPS or (measured and all(files[name].rows is None for name in names)):
            break
        for name in names:
            try:
                if len(notes) < _NOTES:
                    read(name, names)
            except FlakemillError as error:
                # By its name in the result, as the report must not depend on where that lies.
                notes.append(str(error).replace(f"{result.files[name].parent}/", ""))
    categories = [
        {"files": title, **column}
        for title, group in measured.items()
        for column in _categories(group, with_data=sample_count > 0)
    ]
    counted = {(it["files"], it["column"]) for it in categories if len(it["values"]) > 1}
    return {
        "tokenizers": [
            {"class": type(it).__name__, "vocab_size": it.vocab_size, "fingerprint": fingerprint}
            for fingerprint, it in tokenizers.items()
        ],
        "lengths": [
            {"files": title, **histogram}
            for title, group in measured.items()
            for histogram in group.lengths.histograms(_HISTOGRAMS // len(measured))
            if (title, histogram["column"]) not in counted
        ],
        "categories": categories,
        "samples": [sample for group in measured.values() for sample in group.samples],
        "notes": notes,
    }


def _categories(group: _Measured, *, with_data: bool) -> list[Facts]:
    categories = group.lengths.categories
    is_complete = group.lengths.complete or categories.count_in_full(group.paths)
    return [column | {"complete": is_complete} for column in categories.columns(with_data=with_data)]
