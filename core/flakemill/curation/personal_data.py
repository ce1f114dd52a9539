"""`redact`."""

from collections.abc import Iterable
from typing import TypeVar

from flakemill.curation._native import kernels
from flakemill.curation.scanning import check_arguments, scan
from flakemill.errors import InvalidValueError
from flakemill.records.accounts.counts import OperationCounts
from flakemill.records.stream import Judging, Stream, batches_of
from flakemill.records.verdicts import Verdicts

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

    def run(records: Iterable[T]) -> Judging:
        kernel = kernels.Redactor(*(kind in wanted for kind in KINDS))
        for batch in batches_of(records):
            verdicts, counts = Verdicts(batch), scan(kernel, batch, key)
            for row, text in kernel.changes(range(len(batch))).items():
                verdicts.set(row, {key: text})
                for kind, count in zip(KINDS, counts[row].tolist(), strict=True):
                    if count:
                        verdicts.count(row, "redacted", kind, count)
            yield verdicts

    return Stream(run, OperationCounts("redact", key, [("redacted", kind) for kind in wanted]), records)
