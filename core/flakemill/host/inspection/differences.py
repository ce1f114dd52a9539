"""How two results differ. docs/guides/inspecting.md describes what `compare` returns."""

import codecs
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from flakemill._sequences import shared_length
from flakemill.errors import FlakemillError, InvalidValueError
from flakemill.formats.names import format_of
from flakemill.host.inspection import value_text
from flakemill.host.inspection.inspected import InspectedResult, content_of, totals
from flakemill.host.inspection.keyed import pair_by_key
from flakemill.host.inspection.rows import Side, differing_rows
from flakemill.host.inspection.vocabulary import compare_tokenizers
from flakemill.results.history import for_sharing
from flakemill.results.manifest import Manifest
from flakemill.tokens.files import token_prefix

# Files after this many changed ones are listed, and not opened.
OPENED_FILES = 10

_TABLES = 64  # that are reported of one pickle
_BLOCK = 1 << 20
_EXCERPT = 80
# What in a manifest only repeats the changes of the records.
_TOTALS = re.compile(r"ledger|rowsToWrite|cleaning\.\d+\.(in|out)")


class _File(NamedTuple):
    result: InspectedResult
    name: str
    path: Path
    sha256: str


def compare(
    a: Path,
    b: Path,
    *,
    limit: int = 3,
    inputs: tuple[Sequence[Path], Sequence[Path]] = ((), ()),
    keys: Sequence[str] = (),
) -> dict[str, Any]:
    """Compare two folders, or two files, by their bytes, with up to `limit` differing records of a table.

    `same` is about the files alone, and is false if some could not be read or are damaged.
    `manifest` lists what else differs. `inputs` are the results that each
    was made from, where its tokenizer may lie. With `keys`, records are paired by those fields.
    """
    results = InspectedResult(a, inputs[0]), InspectedResult(b, inputs[1])
    if results[0].is_folder != results[1].is_folder:
        raise InvalidValueError(f"One of {a} and {b} is a folder, and one a file. Give two of a kind.")
    entries = [result.entries(read=True) for result in results]
    left, right = (
        {name: _File(result, name, result.files[name], entry.sha256) for name, entry in own.items()}
        for result, own in zip(results, entries, strict=True)
    )
    if not results[0].is_folder:
        stems = [Path(token_prefix(result.path) or result.path).name for result in results]
        right = {stems[0] + name.removeprefix(stems[1]): file for name, file in right.items()}

    hashes = [{name: file.sha256 for name, file in side.items()} for side in (left, right)]
    differing = {name for name in left | right if hashes[0].get(name) != hashes[1].get(name)}
    by_key, paired = None, set[str]()
    if keys:
        names = {side[name].name for side in (left, right) for name in differing & side.keys()}
        by_key, paired = pair_by_key(results, names, keys, limit)

    files = []
    opened: set[str] = set()
    for name in sorted(differing):
        one, other = left.get(name), right.get(name)
        entry: dict[str, Any] = {
            "name": name,
            "change": "changed" if one and other else "removed" if one else "added",
            "a": one and {"size": one.path.stat().st_size, "sha256": one.sha256},
            "b": other and {"size": other.path.stat().st_size, "sha256": other.sha256},
            **{key: [] for key in ("records", "vocabularies", "notes")},
            "more_records": False,
            "bytes": None,
        }
        # A set of token files is opened once, under the name of the first that differs.
        if (
            one
            and other
            and one.name not in paired
            and len(opened) < OPENED_FILES
            and (key := token_prefix(one.path) or name) not in opened
        ):
            opened.add(key)
            _explain(entry, one, other, limit)
        if one and other and format_of(one.name) == format_of(other.name) == "parquet":
            entry["notes"] += _type_changes(one.path, other.path)
        files.append(entry)
    damaged = {"a": results[0].damaged(entries[0]), "b": results[1].damaged(entries[1])}
    return {
        "same": not files and not any(map(_is_incomplete, results, damaged.values())),
        "identical_files": len((left | right).keys() - differing),
        "files": files,
        **({"by_key": by_key} if keys else {}),
        "counts": {"a": totals(entries[0].values()), "b": totals(entries[1].values())},
        "damaged": damaged,
        "unreadable": {"a": results[0].unreadable, "b": results[1].unreadable},
        "manifest": list(_manifest_changes(*results)),
    }


def compare_tries(
    a: Path, b: Path, inputs: list[Path], fields: list[dict[str, Any]], limit: int
) -> dict[str, Any]:
    """By position, one more dropped record would change all after it. Then its id or its text pairs each.

    `fields` are those of a sample, as `show` reports it.
    """
    found = None
    if fields and Manifest.read(a).counts.get("rows") != Manifest.read(b).counts.get("rows"):
        key = max(fields, key=lambda field: (field["name"] == "id", len(field["text"])))["name"]
        with suppress(InvalidValueError):  # not every record has it
            found = compare(a, b, inputs=(inputs, inputs), limit=limit, keys=[key])
    found = found or compare(a, b, inputs=(inputs, inputs), limit=limit)
    return found | {"manifest": [it for it in found["manifest"] if not _TOTALS.fullmatch(it["field"])]}


def _is_incomplete(result: InspectedResult, damaged: list[str]) -> bool:
    """Equal damage does not show that the results were equal. An added file hides nothing."""
    return bool(result.unreadable) or any(name in result.listed for name in damaged)


def _explain(entry: dict[str, Any], a: _File, b: _File, limit: int) -> None:
    try:
        left, right = content_of(a.path), content_of(b.path)
        for place in [place for place in left.tokenizers if place in right.tokenizers]:
            if found := compare_tokenizers(left.tokenizers[place], right.tokenizers[place]):
                entry["vocabularies"].append({"table": place, **found})
        for side, own, other in (("first", left, right), ("second", right, left)):
            twins = {table.name for table in other.tables}
            alone = [table.name or "this" for table in own.tables if table.name not in twins]
            entry["notes"] += [f"only the {side} has {name} as a table" for name in alone[:_TABLES]]
        others = {table.name: table for table in right.tables}
        for table in [table for table in left.tables if table.name in others]:
            if len(entry["records"]) >= _TABLES * limit:
                entry["more_records"] = True
                break
            records, more = differing_rows(
                Side(table, a.result.tokenizer_for(a.name, left)),
                Side(others[table.name], b.result.tokenizer_for(b.name, right)),
                limit,
            )
            entry["records"] += records
            entry["more_records"] |= more
        if left.tables and not (entry["records"] or entry["more_records"] or entry["notes"]):
            entry["notes"].append(f"every {left.tables[0].unit} has equal values in both")
    except (FlakemillError, RecursionError) as error:
        entry["notes"].append(f"not compared record by record: {error}")
    if not entry["records"] and not entry["vocabularies"]:
        entry["bytes"] = _first_differing_byte(a.path, b.path)


def _type_changes(a: Path, b: Path) -> Iterator[str]:
    """Equal numbers mean other things once the names of their labels differ."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from flakemill.formats.arrow_types.features import features_of

    with suppress(pa.ArrowException, OSError):  # reading the records tells of damage
        left, right = pq.read_schema(a), pq.read_schema(b)
        types, features = dict(zip(right.names, right.types, strict=True)), features_of(right)
        for field in left:
            if types.get(field.name, field.type) != field.type:
                yield f"the field {field.name!r} has the type {field.type} -> {types[field.name]}"
        for name, feature in features_of(left).items():
            if name in types and "'ClassLabel'" in str(feature) and features.get(name) != feature:
                yield f"the field {name!r} has other names for its labels"


def _first_differing_byte(a: Path, b: Path) -> dict[str, Any] | None:
    offset, line = 0, 1
    with a.open("rb") as first, b.open("rb") as second:
        while (left := first.read(_BLOCK)) == (right := second.read(_BLOCK)):
            if not left:
                return None
            offset, line = offset + len(left), line + left.count(b"\n")
        shared = shared_length(left, right)
        offset, line = offset + shared, line + left.count(b"\n", 0, shared)
        before = min(offset, _EXCERPT)
        windows = [os.pread(file.fileno(), before + _EXCERPT, offset - before) for file in (first, second)]
    excerpts = [_line_at(window, before) for window in windows]
    if None in excerpts:
        first_bytes, second_bytes = (window[before : before + 16].hex(" ") for window in windows)
        return {"offset": offset, "line": None, "a": first_bytes, "b": second_bytes}
    return {"offset": offset, "line": line, "a": excerpts[0], "b": excerpts[1]}


def _line_at(window: bytes, place: int) -> str | None:
    """What the window has of the line at `place`; None if it is not text."""
    try:
        # The window may begin and end inside a character.
        codecs.getincrementaldecoder("utf-8")().decode(window.lstrip(bytes(range(0x80, 0xC0))))
    except UnicodeDecodeError:
        return None
    line = window[:place].rpartition(b"\n")[2] + b"".join(window[place:].partition(b"\n")[:2])
    return None if b"\0" in window else line.decode(errors="ignore")


def _manifest_changes(a: InspectedResult, b: InspectedResult) -> Iterator[dict[str, Any]]:
    if a.manifest and b.manifest:
        both = [a.manifest, b.manifest]
        if any(it.is_shared for it in both):  # what a copy withholds is no difference
            both = list(map(for_sharing, both))
        first, second = map(_settings, both)
        for key in sorted(first | second):
            yield from _changes(key, first.get(key), second.get(key))


def _settings(manifest: Manifest) -> dict[str, Any]:
    """All but what follows from the files, which are compared themselves."""
    derived = (
        "version",
        "isShared",
        "files",
        "counts",
        "tables",
        "tokens",
        "pickles",
        "passes",
        "schemas",
        "earlier",
    )
    ledger = next((entry.sha256 for entry in manifest.ledger.values()), None)
    return {key: it for key, it in manifest.as_json().items() if key not in derived} | {"ledger": ledger}


def _changes(name: str, a: object, b: object) -> Iterator[dict[str, Any]]:
    if isinstance(a, list) and isinstance(b, list) and a + b and all(isinstance(it, dict) for it in a + b):
        a, b = dict(enumerate(a)), dict(enumerate(b))
    if isinstance(a, dict) and isinstance(b, dict):
        for key in sorted(a | b):
            yield from _changes(f"{name}.{key}", a.get(key), b.get(key))
    elif not value_text.same(a, b):
        yield {"field": name, "a": a, "b": b}
