"""Two results' records, paired by a key wherever they stand. SQLite sorts on disk, in bounded memory."""

import hashlib
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import Any, NamedTuple

from flakemill.errors import FlakemillError, FormatError, InvalidValueError
from flakemill.formats.names import Record, format_of
from flakemill.host.inspection import value_text
from flakemill.host.inspection.inspected import InspectedResult, content_of
from flakemill.host.inspection.rows import field_differences
from flakemill.results import pickles
from flakemill.results.contents import RowSource

CHANGES = ("removed", "added", "changed", "moved")

_MISSING = object()
# Equal records cancel one for one, so a key may repeat. What is left of a key is paired in order.
_PAIRING = """
CREATE TABLE doubtful AS
  SELECT key, sum(side) AS in_b, count(*) - sum(side) AS in_a FROM records GROUP BY key, part
  HAVING in_a != 1 OR in_b != 1 OR min(digest) != max(digest);
CREATE TABLE unmatched AS
  SELECT max(side) AS side, key, part, digest, max(rowid) AS row FROM (
    SELECT rowid, *, row_number() OVER (PARTITION BY key, part, digest, side ORDER BY rowid) AS n FROM records
    WHERE key IN (SELECT key FROM doubtful)
  ) GROUP BY key, part, digest, n HAVING count(*) = 1;
CREATE TABLE pairs AS
  SELECT max(iif(side, NULL, row)) AS a, max(iif(side, row, NULL)) AS b,
    CASE WHEN count(*) = 1 THEN iif(max(side), 'added', 'removed')
         WHEN min(digest) = max(digest) THEN 'moved' ELSE 'changed' END AS change
  FROM (SELECT *, row_number() OVER (PARTITION BY key, side ORDER BY row) AS n FROM unmatched)
  GROUP BY key, n;
"""
_REPEATED = "SELECT total(iif(in_a > 1, in_a, 0) + iif(in_b > 1, in_b, 0)) FROM doubtful"


class _Source(NamedTuple):
    side: int
    result: InspectedResult
    file: str
    table: RowSource
    start: int  # the number, among all records, of its first


def pair_by_key(
    results: Sequence[InspectedResult], names: Collection[str], keys: Sequence[str], limit: int
) -> tuple[dict[str, Any], set[str]]:
    """How the records in the files called `names` differ, and the names of those that have the keys."""
    parts = [
        {result.table_of(name) for name in result.files if _may_hold_records(name)} for result in results
    ]
    by_part = bool(parts[0] & parts[1])  # or else the files were only renamed
    sources: list[_Source] = []
    unkeyed: dict[str, list[str]] = {}
    try:
        with closing(sqlite3.connect("")) as database:
            database.execute("CREATE TABLE records (side, key, part, digest)")
            total = 0
            for side, result in enumerate(results):
                for name, table in _keyed_tables(result, names, keys, unkeyed):
                    sources.append(source := _Source(side, result, name, table, total + 1))
                    part = _digest([result.table_of(name) if by_part else "", table.name])[:8]
                    rows = ((side, key, part, digest) for key, digest in _digests(source, keys))
                    total += database.executemany("INSERT INTO records VALUES (?, ?, ?, ?)", rows).rowcount
            _refuse_partly_keyed(sources, unkeyed, keys)
            if names and not sources:
                fields = dict.fromkeys(chain(*unkeyed.values()))
                found = f"Their fields are {list(fields)!r:.300}." if fields else "They hold no records."
                raise InvalidValueError(f"--key: no file that differs has {' and '.join(keys)!r}. {found}")
            database.executescript(_PAIRING)
            counts = dict(database.execute("SELECT change, count(*) FROM pairs GROUP BY change").fetchall())
            (repeated,) = database.execute(_REPEATED).fetchone()
            query = "SELECT change, a, b FROM pairs WHERE change = ? ORDER BY coalesce(a, b) LIMIT ?"
            listed = [pair for change in CHANGES for pair in database.execute(query, (change, limit))]
    except sqlite3.OperationalError as error:
        raise FormatError(
            f"--key could not sort the records ({error}). Set TMPDIR to a folder with room."
        ) from None
    found_at = _look_up(sources, {number for _, *numbers in listed for number in numbers if number})
    return {
        "key": list(keys),
        **{change: counts.get(change, 0) for change in CHANGES},
        "repeated_keys": int(repeated),
        "records": [_describe(change, found_at.get(a), found_at.get(b), keys) for change, a, b in listed],
    }, {source.file for source in sources}


def _may_hold_records(name: str) -> bool:
    return bool(format_of(name) or name.endswith(pickles.SUFFIXES))


def _keyed_tables(
    result: InspectedResult, names: Collection[str], keys: Sequence[str], unkeyed: dict[str, list[str]]
) -> Iterator[tuple[str, RowSource]]:
    """Those whose first record has the keys, or that are empty. `unkeyed` gets the others' fields."""
    for name in filter(_may_hold_records, sorted(result.files.keys() & names)):
        try:
            tables = content_of(result.files[name]).tables
            firsts = [next(table.records(), (None, None))[1] for table in tables]
        except FlakemillError:
            if format_of(name) not in (None, "json"):  # those two hold settings and models as well
                raise
            continue
        for table, first in zip(tables, firsts, strict=True):
            if first is None or all(_value(first, key) is not _MISSING for key in keys):
                yield name, table
            else:
                unkeyed.setdefault(name, []).extend(map(str, first))


def _refuse_partly_keyed(sources: list[_Source], unkeyed: Collection[str], keys: Sequence[str]) -> None:
    """Left out, such a file's records would pass for removed or added."""
    doubtful = [name for name in unkeyed if format_of(name) not in (None, "json")]
    for source in sources:
        table_of = source.result.table_of
        name = next((name for name in doubtful if table_of(name) == table_of(source.file)), None)
        if name and next(source.table.records(), None):
            raise InvalidValueError(f"--key: a first record in {name} lacks {' or '.join(keys)!r}.")


def _value(record: Any, key: str) -> Any:
    if not isinstance(record, dict):
        return _MISSING
    if key in record or "." not in key:
        return record.get(key, _MISSING)
    outer, _, inner = key.partition(".")
    return _value(record.get(outer), inner)


def _digests(source: _Source, keys: Sequence[str]) -> Iterator[tuple[bytes, bytes]]:
    for index, (line, record) in enumerate(source.table.records()):
        values = [_value(record, key) for key in keys]
        for key, value in zip(keys, values, strict=True):
            if value is _MISSING:
                place = f"line {line}" if line else f"{source.table.unit} {source.table.number(index)}"
                raise InvalidValueError(
                    f"--key: {source.result.files[source.file]}, {place}, has no {key!r}."
                )
        yield _digest(values[0] if len(keys) == 1 else values), _digest(record)


def _digest(value: object) -> bytes:
    written = b"%d" % value if type(value) is int else value_text.exact(value)  # the same bytes, sooner
    return hashlib.blake2b(written, digest_size=16).digest()


class _Found(NamedTuple):
    place: dict[str, Any]
    record: Record


def _look_up(sources: list[_Source], numbers: set[int]) -> dict[int, _Found]:
    found = {}
    waiting = sorted(numbers, reverse=True)
    for source, following in zip(sources, chain(sources[1:], [None]), strict=False):
        table, records = source.table, enumerate(source.table.records())
        while waiting and (following is None or waiting[-1] < following.start):
            number = waiting.pop()
            index, (line, record) = next(item for item in records if item[0] == number - source.start)
            place = {"table": table.name, "unit": table.unit, "number": table.number(index), "line": line}
            found[number] = _Found({"file": source.file, **place}, record)
    return found


def _describe(change: str, a: _Found | None, b: _Found | None, keys: Sequence[str]) -> dict[str, Any]:
    record = next(found.record for found in (a, b) if found)
    return {
        "change": change,
        "key": [value_text.clipped(value_text.as_text(_value(record, key))) for key in keys],
        "a": a and a.place,
        "b": b and b.place,
        "fields": field_differences(a.record if a else None, b.record if b else None),
    }
