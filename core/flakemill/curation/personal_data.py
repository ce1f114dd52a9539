"""`redact`."""

from collections.abc import Iterable
from typing import TypeVar

from flakemill.curation._native import kernels
from flakemill.curation.scanning import check_arguments, scan
from flakemill.errors import InvalidValueError
from flakemill.records.batching import batches
from flakemill.records.counts import Tally
from flakemill.records.loops import Rows
from flakemill.records.stream import Stream, rows_of

T = TypeVar("T")

KINDS = ("email", "ip", "phone")


def redact(records: Iterable[T], key: str = "text", kinds: str | Iterable[str] = KINDS) -> Stream[T]:
    """Yield every record, with [EMAIL], [IP] and [PHONE] in place of what its text has of those `kinds`.

    The patterns miss some, and find no names or street addresses, so the result is not anonymous.
    """
    check_arguments(records, key)
    wanted = list(kinds) if isinstance(kinds, Iterable) and not isinstance(kinds, str) else [kinds]
    if not wanted or not all(kind in KINDS for kind in wanted):
        raise InvalidValueError(f'kinds must be one or more of "email", "ip" and "phone", not {kinds!r}.')

    def run(tally: Tally, records: Iterable[T]) -> Rows:
        kernel, passed = kernels.Redactor(*(kind in wanted for kind in KINDS)), tally.meter()
        for rows in batches(rows_of(records)):
            counts = scan(kernel, rows, key)
            changes = kernel.changes(range(len(rows)))
            for at, row in enumerate(rows):
                passed.add(row)
                if at in changes:
                    row = row.with_field(key, changes[at])
                    for kind, count in zip(KINDS, counts[at].tolist(), strict=True):
                        if count:
                            tally.add("redacted", kind, count)
                yield row

    tally = Tally("redact", key)
    for kind in KINDS:
        if kind in wanted:
            tally.add("redacted", kind, 0)
    return Stream(run, tally, records)
