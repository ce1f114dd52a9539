"""`top`. The scores meet in one range, best first, where the last record to keep is found for each table."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from flakemill.builder.attributes import Attributes
from flakemill.corpus import exchange
from flakemill.corpus.exchange import KEY, TIE, Keys, Rows, first_key, keyed, numbers
from flakemill.corpus.filtering import filter_shard
from flakemill.corpus.source_shards import TableName, batches_in, shards_of, table_names
from flakemill.errors import InvalidValueError
from flakemill.formats.batch import Batch
from flakemill.formats.partitions import DataFile
from flakemill.records.verdicts import Verdicts

_CUTOFFS = "cutoffs.json"
_COLUMNS = (KEY, TIE, "place")
_LARGEST = 2**100  # two floats hold any integer up to this


def _ranks(batch: Batch, field: str, start: np.uint64) -> Rows:
    """Rows that sort from the best record to the worst. The second key is what a float loses of a number."""
    scores, rests = batch.values(field), np.zeros(len(batch))
    for row, score in enumerate(scores):
        kind = type(score)
        if kind not in (float, int, Decimal) or score != score or (kind is int and abs(score) > _LARGEST):
            raise InvalidValueError(
                f"{batch.place(row)}: the field {field!r} is {score!r:.40}, not a number to rank by. "
                "Convert it or drop the record in a step before this."
            )
        if kind is not float and score != float(score):
            rests[row] = Fraction(score) - Fraction(float(score))
    places = start + np.arange(len(batch), dtype=np.uint64)
    return keyed(_falling(np.array(scores, np.float64)), _falling(rests), place=places)


def _falling(floats: Any) -> Keys:
    """Integers that fall as the floats rise. Adding zero makes -0.0 equal to 0.0."""
    bits: Keys = (floats + 0.0).view(np.uint64)
    return np.where(floats < 0, bits, bits ^ np.uint64(2**63 - 1))


def send_scores(phase: Attributes) -> None:
    shards = shards_of(phase)

    def rows(table: TableName) -> Iterator[Rows]:
        for shard in shards:
            start = first_key(shard.number, phase["count"])
            with shard.in_errors():
                for batch in batches_in(shard.files_of(table)):
                    yield _ranks(batch, phase["settings"]["by"], start)
                    start += np.uint64(len(batch))

    for table in table_names(shards):
        exchange.send(phase, rows(table), table.channel)


def find_cutoffs(phase: Attributes) -> None:
    cutoffs = {}
    for channel in exchange.channels(phase):
        wanted = math.floor(Fraction(phase["settings"]["share"]) * exchange.count(phase, channel))
        for rows in exchange.receive(phase, channel) if wanted else ():
            if wanted <= len(rows):
                cutoffs[channel] = [int(numbers(rows, name)[wanted - 1]) for name in _COLUMNS]
                break
            wanted -= len(rows)
    Path(phase["outputs"]["out"], _CUTOFFS).write_text(json.dumps(cutoffs))


def keep_best(phase: Attributes) -> None:
    cutoffs, field = json.loads(Path(phase["cutoffs"], _CUTOFFS).read_bytes()), phase["settings"]["by"]
    seen: Counter[str] = Counter()

    def judge(verdicts: Verdicts, file: DataFile) -> None:
        channel = TableName.of(file).channel
        ranks = _ranks(
            verdicts.batch, field, first_key(phase["number"], phase["count"]) + np.uint64(seen[channel])
        )
        seen[channel] += len(ranks)
        last, scores = tuple(cutoffs.get(channel, ())), verdicts.batch.values(field)
        for row, rank in enumerate(zip(*(numbers(ranks, name).tolist() for name in _COLUMNS), strict=True)):
            if rank > last:
                verdicts.drop(row, f"not in the top by {field}", float(scores[row]))

    filter_shard("top", judge)
