"""A dataset's `checks`. The earlier phases only note what they find, and `judge` fails or passes."""

import json
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from flakemill._sequences import counted, listed
from flakemill.builder.attributes import Attributes
from flakemill.corpus import exchange
from flakemill.corpus.exchange import Rows, keyed
from flakemill.corpus.source_shards import SourceShard, batches_in
from flakemill.errors import BuildError, InvalidValueError
from flakemill.formats.arrow_types.buffers import plain_array
from flakemill.formats.batch import Batch
from flakemill.records.accounts.ledger import read_ledger
from flakemill.records.keys import digest
from flakemill.results.manifest import Manifest
from flakemill.results.result import Result

_PASSED = "passed.json"  # each check, with its figure in a sentence
_FOUND = "found.json"
_SHOWN = 5


class Offences(msgspec.Struct):
    """What one check saw of some of the records."""

    records: int = 0
    offending: int = 0
    examples: list[str] = []
    splits: list[str] = []


class CheckOutcome(NamedTuple):
    check: str
    has_passed: bool
    figure: str
    examples: Sequence[str] = ()


def _write(phase: Attributes, findings: dict[str, Offences]) -> None:
    # By `json`, which can write the lone surrogates of a file's name.
    Path(phase["outputs"]["out"], _FOUND).write_text(json.dumps(msgspec.to_builtins(findings)))


def _total(folders: Sequence[str], name: str) -> Offences:
    each = [Offences(**json.loads(Path(folder, _FOUND).read_bytes())[name]) for folder in folders]
    return Offences(
        sum(it.records for it in each),
        sum(it.offending for it in each),
        [example for it in each for example in it.examples][:_SHOWN],
        sorted({split for it in each for split in it.splits}),
    )


def _values(batch: Batch, field: str) -> list[Any]:
    """With None where a record lacks the field."""
    try:
        return batch.values(field)
    except InvalidValueError:
        return [record.get(field) for record in batch.records()]


def _place(batch: Batch, row: int, shard: SourceShard, given: Attributes) -> str:
    """In the whole dataset."""
    return str(given["place"]) + batch.place(row).removeprefix(f"{shard.folder}/")


def _is_empty(value: object) -> bool:
    if isinstance(value, str):
        return not value or value.isspace()
    return value is None or value != value or (isinstance(value, bytes | list | dict) and not value)


def scan(phase: Attributes) -> None:
    """Count one shard's rows, under the name "", and those in which each field of `filled` is empty."""
    shard = SourceShard(phase["shard"])
    findings = {field: Offences() for field in phase["filled"]}
    manifest = Result(shard.folder).manifest
    if manifest and not findings and (rows := _rows(manifest)) is not None:
        return _write(phase, {"": Offences(rows)})
    rows = 0
    with shard.in_errors():
        for batch in batches_in(shard.files):
            rows += len(batch)
            for field, found in findings.items():
                empty = [row for row, value in enumerate(_values(batch, field)) if _is_empty(value)]
                found.records += len(batch)
                found.offending += len(empty)
                for row in empty[: _SHOWN - len(found.examples)]:
                    place = _place(batch, row, shard, phase["shard"])
                    found.examples.append(f"{place}: {batch.records()[row]!r:.200}")
    return _write(phase, {"": Offences(rows)} | findings)


def _spelt(value: object) -> object:
    """The same for the 7 of a Parquet file and the "7" of a CSV file."""
    if isinstance(value, str | bytes | list | tuple | dict):
        return value
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def send_keys(phase: Attributes) -> None:
    """Records with one value in the field meet. Those with none take no part."""

    def rows(given: Attributes) -> Iterator[Rows]:
        shard = SourceShard(given)
        with shard.in_errors():
            for file in shard.files:
                salt = ascii(file.config).encode()  # a Hub dataset's configurations may share records
                for batch in batches_in([file]):
                    values = _values(batch, phase["field"])
                    own = [row for row, value in enumerate(values) if value is not None and value == value]
                    digests = b"".join(digest(_spelt(values[row]), salt) for row in own)
                    keys, ties = np.frombuffer(digests, "<u8").reshape(-1, 2).T
                    yield keyed(
                        keys,
                        ties,
                        split=plain_array([file.split or ""] * len(own), str),
                        place=plain_array([_place(batch, row, shard, given) for row in own], str),
                        value=plain_array([f"{values[row]!r:.60}" for row in own], str),
                    )

    exchange.send(phase, (each for given in phase["shards"] for each in rows(given)))


def find_clashes(phase: Attributes) -> None:
    """A record clashes with the first that has its value, under `disjoint` only if their splits differ."""
    found, splits = Offences(), set[str]()
    last_first: list[Rows] = []  # its group may go on
    for coming in exchange.receive(phase):
        rows = exchange.joined([*last_first, coming])
        starts = exchange.group_starts(rows)
        firsts = np.repeat(starts, np.diff(starts, append=len(rows)))
        encoded = rows["split"].dictionary_encode()
        apart = np.arange(len(rows)) if phase["check"] == "unique" else np.array(encoded.indices.to_pylist())
        offending = np.flatnonzero(apart != apart[firsts]).tolist()
        found.records += len(coming)
        found.offending += len(offending)
        for row in offending[: _SHOWN - len(found.examples)]:
            place, first = rows["place"][row], rows["place"][int(firsts[row])]
            found.examples.append(f"{place}: {rows['value'][row]} is also in {first}")
        splits.update(encoded.dictionary.to_pylist())
        last_first = [rows.slice(starts[-1], 1)]
    found.splits = sorted(splits)
    _write(phase, {"": found})


def _rows(manifest: Manifest) -> int | None:
    """Records, token files and pickles side by side hold the same rows, and so are not added up."""
    totals = []
    for tables in manifest.tables, manifest.tokens, manifest.pickles:
        # By file, as a table with a note such as stats.json among its files has no count.
        rows = [manifest.files[name].rows for name in {name for it in tables or () for name in it.files}]
        if known := [count for count in rows if count is not None]:
            totals.append(sum(known))
    return max(totals, default=None)


def _min_rows(least: int, rows: int) -> CheckOutcome:
    comparison = "at least" if rows >= least else "fewer than"
    return CheckOutcome(
        "minRows", rows >= least, f"It has {counted(rows, 'row')}, which is {comparison} {least:,}."
    )


def _max_dropped(phase: Attributes, result: Result, manifest: Manifest) -> CheckOutcome:
    most, name = Fraction(phase["maxDropped"]), phase["dataset"]
    if not any(it["operation"] == "read_records" for it in manifest.cleaning) and not phase["isOperation"]:
        return CheckOutcome("maxDropped", False, "Its step counted no records. Read them with read_records.")
    reasons = manifest.lost_rows
    dropped = reasons.total()
    # After `mix` or `shuffle`, only the result tells how many were kept.
    read = dropped - manifest.unaccounted_rows + (manifest.rows_to_write or _rows(manifest) or 0)
    has_passed = dropped <= most * read
    figure = (
        f"Its step dropped {dropped:,} of {counted(read, 'record')} ({dropped / max(read, 1):.1%}), "
        f"which is {'at most' if has_passed else 'more than'} {float(most * 100):g}%."
    )
    examples = [", ".join(f"{count:,} {reason}" for reason, count in reasons.most_common() if count)]
    for drop in islice(read_ledger(result.path), 0 if has_passed else _SHOWN):
        shard = f"shard {drop.shard}, " if drop.shard else ""
        examples.append(f"{shard}{drop.origin.file or 'the script'}:{drop.origin.position}: {drop.reason}")
    return CheckOutcome(
        "maxDropped", has_passed, figure, [*examples, f"`flakemill dropped {name}` shows them."]
    )


def _by_field(check: str, field: str, found: Offences) -> CheckOutcome:
    if check != "filled" and not found.records:
        return CheckOutcome(check, False, f"No record has a value in {field!r}. Check the field's name.")
    if check == "disjoint" and len(found.splits) < 2:
        return CheckOutcome(check, False, "It has only one split. Name its files train, test and so on.")
    splits = listed([split or "unnamed" for split in found.splits], _SHOWN)
    fault = {
        "filled": f"an empty or missing {field!r}",
        "unique": f"the {field!r} of an earlier record",
        "disjoint": f"the {field!r} of a record in another split ({splits})",
    }[check]
    figure = f"{found.offending:,} of {counted(found.records, 'record')} have {fault}."
    return CheckOutcome(check, not found.offending, figure, found.examples)


def _verdicts(phase: Attributes) -> Iterator[CheckOutcome]:
    result = Result(phase["result"]) if phase["result"] else None
    manifest = result.manifest if result else None
    if phase["minRows"] is not None:
        rows = _rows(manifest) if manifest else _total(phase["scans"], "").records
        if result and rows is None:  # as of text files, whose rows a manifest does not count
            rows = sum(1 for _ in result.records("all", config="all"))
        yield _min_rows(phase["minRows"], rows or 0)
    if result and manifest and phase["maxDropped"] is not None:
        yield _max_dropped(phase, result, manifest)
    for field in phase["filled"]:
        yield _by_field("filled", field, _total(phase["scans"], field))
    for it in phase["comparisons"]:
        yield _by_field(it["check"], it["field"], _total(it["findings"], ""))
    if phase["commands"]:  # or else Nix would not have come this far
        yield CheckOutcome("commands", True, "The project's own commands accept it.")


def judge(phase: Attributes) -> None:
    verdicts = list(_verdicts(phase))
    if failed := [it for it in verdicts if not it.has_passed]:
        lines = [f"{counted(len(failed), 'check')} failed."]
        for it in failed:
            lines += [f"  {it.check}: {it.figure}", *(f"    {example}" for example in it.examples)]
        raise BuildError("\n".join(lines))
    Path(phase["outputs"]["out"], _PASSED).write_text(json.dumps([[it.check, it.figure] for it in verdicts]))
