"""`keep_quality` and `quality_measures`."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

from flakemill._arguments import thread_count
from flakemill._native.texts import read_batches
from flakemill.curation._native import kernels
from flakemill.curation.rules import Rules, choose_rules
from flakemill.curation.scanning import check_arguments, scan
from flakemill.formats.names import warn
from flakemill.records.batching import batches
from flakemill.records.counts import Tally
from flakemill.records.loops import Rows
from flakemill.records.stream import Stream, rows_of

T = TypeVar("T")

_COLUMN = {name: column for column, name in enumerate(kernels.MEASURES)}
_COUNTS = {"words", "stop_words", "lorem_ipsum", "curly_brackets", "sentences", "removed_lines"}
_UNSPACED = (
    "Some texts are in a script without spaces, such as Chinese, Japanese or Thai; {place} is the first. The "
    '{preset} rules about words and sentences were not applied to them, and they are counted as "unspaced".'
)


def keep_quality(records: Iterable[T], rules: str, key: str = "text", **limits: Any) -> Stream[T]:
    """Yield the records whose text passes the rules: "gopher", "c4" or "fineweb".

    The last two also remove lines from the text. A keyword sets a limit, such as `min_words=20`, and `None`
    turns one off. A record that goes is counted under the name of the first limit that it fails.
    """
    check_arguments(records, key)
    chosen = choose_rules(rules, limits)
    return Stream(
        lambda tally, records: _judge(tally, records, chosen, key), Tally("keep_quality", rules), records
    )


def _judge(tally: Tally, records: Iterable[Any], rules: Rules, key: str) -> Rows:
    kernel, passed, reasons, warned = rules.kernel(), tally.meter(), list(rules.limits), False
    for rows in batches(rows_of(records)):
        measures = scan(kernel, rows, key)
        failed, values = _first_failures(measures, rules)
        changes = kernel.changes(at for at, limit in enumerate(failed) if limit < 0)
        unspaced, removed_lines = measures[:, [_COLUMN["unspaced"], _COLUMN["removed_lines"]]].T.tolist()
        if not warned and any(unspaced):
            warn(_UNSPACED.format(place=rows[unspaced.index(1)].place(), preset=rules.preset))
            warned = True
        for at, row in enumerate(rows):
            if failed[at] >= 0:
                tally.meter("dropped", reasons[failed[at]]).drop(row, values[at])
                continue
            passed.add(row)
            if unspaced[at]:
                tally.add("unspaced", "records")
            if at in changes:
                tally.add("changed", "records")
                tally.add("changed", "lines removed", int(removed_lines[at]))
                row = row.with_field(key, changes[at])
            yield row


def _first_failures(measures: Any, rules: Rules) -> tuple[list[int], list[float]]:
    """For each text, the number of the first limit that it fails or else -1, and its measure there."""
    failed, values = np.full(len(measures), -1), np.zeros(len(measures))
    for number, (name, limit) in reversed(list(enumerate(rules.limits.items()))):
        measure = measures[:, _COLUMN[name[4:]]]  # NaN fails no limit
        fails = measure < limit if name.startswith("min_") else measure > limit
        if name == "max_words":  # it was not made for counts of letters
            fails &= measures[:, _COLUMN["unspaced"]] == 0
        failed[fails], values[fails] = number, measure[fails]
    return failed.tolist(), values.tolist()


def quality_measures(texts: Iterable[str], rules: str = "fineweb", **settings: Any) -> Any:
    """An Arrow table with a row for each text, and a column for each measure that the rules have a limit on.

    `texts` is an iterable of str, or a column. `rules` and the keywords are as for `keep_quality`.
    """
    import pyarrow as pa

    chosen = choose_rules(rules, settings)
    kernel, threads = chosen.kernel(), thread_count(None)
    parts = [kernel.run(batch, threads) for batch in read_batches(texts, size=1 << 22)]
    measures = np.concatenate([np.zeros((0, len(_COLUMN))), *parts])
    columns = {}
    for name in chosen.measures:
        kind = pa.bool_() if name == "unspaced" else pa.int64() if name in _COUNTS else pa.float64()
        columns[name] = pa.array(measures[:, _COLUMN[name]], from_pandas=True).cast(kind)
    return pa.table(columns)
