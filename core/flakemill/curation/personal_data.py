"""`redact`."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from flakemill.curation._native.kernels import KINDS, Redactor
from flakemill.curation.chats import chats_of, texts_in, with_texts
from flakemill.curation.scanning import check_arguments, scan, scan_parts
from flakemill.errors import InvalidValueError
from flakemill.formats.batch import Batch
from flakemill.records.accounts.counts import OperationCounts
from flakemill.records.stream import Judging, Stream, batches_of
from flakemill.records.verdicts import Verdicts

T = TypeVar("T")


def redact(records: Iterable[T], key: str = "text", kinds: str | Iterable[str] = KINDS) -> Stream[T]:
    """Yield every record, with [EMAIL], [IP], [PHONE], [CARD] and [IBAN] for what it has of those `kinds`.

    The field may be a text or a chat's messages. The patterns miss some, and find no names or street
    addresses, so the result is not anonymous.
    """
    check_arguments(records, key)
    wanted = list(kinds) if isinstance(kinds, Iterable) and not isinstance(kinds, str) else [kinds]
    if not wanted or not all(kind in KINDS for kind in wanted):
        raise InvalidValueError(f"kinds must be one or more of {', '.join(map(repr, KINDS))}, not {kinds!r}.")

    def run(records: Iterable[T]) -> Judging:
        kernel = Redactor(wanted)
        for batch in batches_of(records):
            verdicts = Verdicts(batch)
            for row, value, counts in _changes(kernel, batch, key):
                verdicts.set(row, {key: value})
                for kind, count in zip(KINDS, counts.tolist(), strict=True):
                    if count:
                        verdicts.count(row, "redacted", kind, count)
            yield verdicts

    return Stream(run, OperationCounts("redact", key, [("redacted", kind) for kind in wanted]), records)


def _changes(kernel: Redactor, batch: Batch, key: str) -> Iterator[tuple[int, Any, Any]]:
    """Each row that changes, with its field's new value and its counts by kind."""
    if chats_of(batch, key) is None:
        counts = scan(kernel, batch, key)
        for row, text in kernel.changes(range(len(batch))).items():
            yield row, text, counts[row]
        return
    values = batch.values(key)
    parts = [texts_in(value) or [""] for value in values]
    counts, end = scan_parts(kernel, parts, batch, key), 0
    for row, texts in enumerate(parts):
        first, end = end, end + len(texts)
        if changes := kernel.changes(range(first, end)):
            new = [changes.get(at, text) for at, text in enumerate(texts, first)]
            yield row, with_texts(values[row], new), counts[first:end].sum(axis=0)
