"""`keep_quality` and `quality_measures`."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

from flakemill._arguments import thread_count
from flakemill._native.texts import read_batches
from flakemill.curation._native import kernels
from flakemill.curation.chats import chats_of
from flakemill.curation.rules import Rules, choose_rules
from flakemill.curation.scanning import check_arguments, scan, scan_texts, strings_of
from flakemill.records.accounts.counts import OperationCounts
from flakemill.records.stream import Judging, Stream, batches_of
from flakemill.records.verdicts import Verdicts

T = TypeVar("T")

_COLUMN = {name: column for column, name in enumerate(kernels.MEASURES)}
_COUNTS = {"words", "stop_words", "lorem_ipsum", "curly_brackets", "sentences", "removed_lines"}


def keep_quality(records: Iterable[T], rules: str, key: str = "text", **limits: Any) -> Stream[T]:
    """Yield the records whose text passes the rules: "gopher", "c4" or "fineweb".

    The last two also remove lines from the text. A keyword sets a limit, such as `min_words=20`, and `None`
    turns one off. A record that goes is counted under the name of the first limit that it fails.
    """
    check_arguments(records, key)
    chosen = choose_rules(rules, limits)
    return Stream(
        lambda records: _judge(records, chosen, key), OperationCounts("keep_quality", rules), records
    )


def _judge(records: Iterable[Any], rules: Rules, key: str) -> Judging:
    kernel, reasons = rules.kernel(), list(rules.limits)
    for batch in batches_of(records):
        # The other rules remove lines, which they cannot do across messages.
        is_chats = rules.preset == "gopher" and chats_of(batch, key) is not None
        measures = scan_texts(kernel, strings_of(batch, key)) if is_chats else scan(kernel, batch, key)
        verdicts = Verdicts(batch)
        failed, values = _first_failures(measures, rules)
        changes = kernel.changes(row for row, limit in enumerate(failed) if limit < 0)
        unspaced, removed_lines = measures[:, [_COLUMN["unspaced"], _COLUMN["removed_lines"]]].T.tolist()
        for row, limit in enumerate(failed):
            if limit >= 0:
                verdicts.drop(row, reasons[limit], values[row])
            elif unspaced[row]:
                verdicts.count(row, "unspaced", "records")
        for row, text in changes.items():
            verdicts.set(row, {key: text})
            verdicts.count(row, "changed", "records")
            verdicts.count(row, "changed", "lines removed", int(removed_lines[row]))
        yield verdicts


def _first_failures(measures: Any, rules: Rules) -> tuple[list[int], list[float]]:
    """For each text, the number of the first limit that it fails or else -1, and its measure there."""
    failed, values = np.full(len(measures), -1), np.zeros(len(measures))
    for number, (name, limit) in reversed(list(enumerate(rules.limits.items()))):
        measure = measures[:, _COLUMN[name[4:]]]  # NaN fails no limit
        fails = measure < limit if name.startswith("min_") else measure > limit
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
