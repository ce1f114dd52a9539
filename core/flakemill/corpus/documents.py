"""`dedup` of whole documents. Only signatures go through the exchange, and never a text.

A record's place is the first key of its shard's range plus its number there, so places rise with the source.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from flakemill.builder.attributes import Attributes
from flakemill.corpus import exchange
from flakemill.corpus.exchange import KEY, TIE, Rows, first_key, keyed, numbers
from flakemill.corpus.filtering import FoundByRecord, filter_shard
from flakemill.corpus.source_shards import SourceShard, batches_in
from flakemill.curation.duplicates import Similarity, similarity
from flakemill.formats.arrow_types.buffers import from_numpy, plain_array
from flakemill.formats.origins import Source, base_of, unpack
from flakemill.records.keys import KeyTypes
from flakemill.records.verdicts import Verdicts

RECORDS_AT_ONCE = 1 << 15


def _rule(phase: Attributes) -> Similarity:
    return similarity(float(phase["settings"]["threshold"]))


class _Signed:
    """What `sign` wrote of one shard."""

    def __init__(self, folder: str, rule: Similarity) -> None:
        self._folder, self._width = Path(folder), rule.width
        about = json.loads((self._folder / "about.json").read_bytes())
        self.first_key: str = about["firstKey"]
        self._files, self._ends = plain_array(about["files"], str), np.array([0, *about["ends"]])
        self.count = int(self._ends[-1])

    def signatures(self, records: Any) -> NDArray[np.uint16]:
        return np.array(
            np.memmap(self._folder / "signatures", np.uint16, "r").reshape(-1, self._width)[records]
        )

    def origins(self, records: Any) -> dict[str, Any]:
        files = self._files.take(from_numpy(self._ends.searchsorted(records, "right") - 1))
        return {"file": files, "line": np.array(np.memmap(self._folder / "lines", np.uint64, "r")[records])}


def sign(phase: Attributes) -> None:
    shard, rule, key = SourceShard(phase["shard"]), _rule(phase), phase["settings"]["key"]
    out, types, count = Path(phase["outputs"]["out"]), KeyTypes(), 0
    about: dict[str, Any] = {"files": [], "ends": [], "firstKey": "null"}
    with (
        shard.in_errors(),
        (out / "signatures").open("wb") as signatures,
        (out / "lines").open("wb") as lines,
    ):
        for file in shard.files:
            for batch in batches_in([file]):
                for value in batch.values(key) if rule.is_exact else ():
                    types.check(value)
                    if about["firstKey"] == "null" and isinstance(value, str | int | float):
                        about["firstKey"] = json.dumps(value[:50] if isinstance(value, str) else value)
                signatures.write(rule.sign(batch, key).tobytes())
                lines.write(np.array([unpack(origin)[1] for origin in batch.origins], np.uint64).tobytes())
                count += len(batch)
            about["files"].append(phase["shard"]["place"] + str(file.path.relative_to(shard.folder)))
            about["ends"].append(count)
    (out / "about.json").write_text(json.dumps(about))


def send_bands(phase: Attributes) -> None:
    """Records that share a band meet."""
    rule = _rule(phase)
    shards = {it["number"]: _Signed(it["folder"], rule) for it in phase["signed"]}

    def rows() -> Iterator[Rows]:
        bands = rule.bands()
        for number, signed in shards.items():
            for start in range(0, signed.count, RECORDS_AT_ONCE):
                signatures = signed.signatures(slice(start, start + RECORDS_AT_ONCE))
                places = first_key(number, phase["count"]) + np.arange(
                    start, start + len(signatures), dtype=np.uint64
                )
                for band in range(rule.band_count):
                    yield keyed(bands.keys(signatures, band), band, place=places)

    exchange.send(phase, rows())
    # One key of each shard goes to the first range, lest 7 in one and "7" in another pass for different.
    examples = plain_array([signed.first_key for signed in shards.values()], str)
    exchange.send(phase, [keyed(np.zeros(len(examples), np.uint64), example=examples)], "examples")


def send_pairs(phase: Attributes) -> None:
    """Each record that is not the first with its band goes to the shard of the one that is."""
    types = KeyTypes()
    for examples in exchange.receive(phase, "examples"):
        for example in examples["example"].to_pylist():
            types.check(json.loads(example))

    def pairs() -> Iterator[Rows]:
        last_first: list[Rows] = []  # its group may go on
        for coming in exchange.receive(phase):
            rows = exchange.joined([*last_first, coming])
            places, starts = numbers(rows, "place"), exchange.group_starts(rows)
            firsts = np.repeat(places[starts], np.diff(starts, append=len(rows)))
            yield keyed(firsts[firsts != places], places[firsts != places])
            last_first = [rows.slice(starts[-1], 1)]

    exchange.send(phase, pairs())


def send_originals(phase: Attributes) -> None:
    """Each pair goes on to the later record's shard, with the earlier one's signature and origin."""
    rule, own = _rule(phase), [it["number"] for it in phase["signed"]]

    def rows() -> Iterator[Rows]:
        for at, batches in exchange.by_range(exchange.receive(phase), own, phase["count"]):
            signed = _Signed(phase["signed"][at]["folder"], rule)
            for pairs in batches:
                distinct = exchange.group_starts(pairs)  # a pair comes once for each band that it shares
                for start in range(0, len(distinct), RECORDS_AT_ONCE):
                    some = distinct[start : start + RECORDS_AT_ONCE]
                    earlier, later = numbers(pairs, KEY)[some], numbers(pairs, TIE)[some]
                    records = (earlier - first_key(own[at], phase["count"])).astype(np.int64)
                    buffers = [None, pa.py_buffer(signed.signatures(records))]
                    signatures = pa.Array.from_buffers(pa.binary(2 * rule.width), len(some), buffers)
                    yield keyed(later, earlier, signature=signatures, **signed.origins(records))

    exchange.send(phase, rows())


def keep_first(phase: Attributes) -> None:
    rule = _rule(phase)
    signed = _Signed(phase["signed"], rule)

    def copies() -> Iterator[tuple[int, int]]:
        for rows in exchange.receive(phase):
            records = (numbers(rows, KEY) - first_key(phase["number"], phase["count"])).astype(np.int64)
            theirs = np.frombuffer(rows["signature"].buffers()[1], np.uint16, len(rows) * rule.width)
            agreeing = np.count_nonzero(signed.signatures(records) == theirs.reshape(len(rows), -1), axis=1)
            alike = np.flatnonzero(agreeing >= rule.needed)
            files, lines = (
                rows["file"].take(from_numpy(alike)).to_pylist(),
                numbers(rows, "line")[alike].tolist(),
            )
            bases = {file: base_of(Source(f"source/{file}")) for file in dict.fromkeys(files)}
            for record, file, line in zip(records[alike].tolist(), files, lines, strict=True):
                yield record, bases[file] + line

    originals = FoundByRecord(copies())

    def judge(verdicts: Verdicts, _: object) -> None:
        for row, earliest_first in originals.of_next(len(verdicts.batch)).items():
            verdicts.drop(row, rule.reason, other=earliest_first[0])

    filter_shard("near_dedup", judge)
