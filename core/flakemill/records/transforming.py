"""`transform`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from flakemill._arguments import whole_number
from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.formats.batch import Batch
from flakemill.formats.names import Record
from flakemill.records.accounts.counts import OperationCounts
from flakemill.records.script_records import check_records
from flakemill.records.stream import Judging, Stream, batches_of, each_record
from flakemill.records.verdicts import Verdicts, name_records


def transform(
    records: Iterable[Mapping[str, Any]], function: Callable[[Any], Any], batch_size: int | None = None
) -> Stream[Record]:
    """Yield each record with the fields that `function` returns for it, as a dict, added or replaced.

    With `batch_size`, the function gets a list of that many records, or fewer at the end, and returns a list
    with a dict for each. The records keep their origins, and their other fields keep their types.
    """
    check_records(records, "records")
    if not callable(function):
        raise InvalidTypeError(f"function must be a function of a record, not {type(function).__name__}.")
    size = None if batch_size is None else whole_number(batch_size, "batch_size", least=1)

    def run(records: Iterable[Any]) -> Judging:
        if size is None:
            yield from each_record(
                records, lambda verdicts, row, record: _set(verdicts, row, function(record))
            )
            return
        for batch in _in_sizes(batches_of(records), size):
            verdicts = Verdicts(batch)
            for row, fields in enumerate(_results(function, batch)):
                _set(verdicts, row, fields)
            yield verdicts

    return Stream(run, OperationCounts("transform"), records)


def _set(verdicts: Verdicts, row: int, fields: object) -> None:
    if not isinstance(fields, Mapping):
        raise InvalidTypeError(
            f"{verdicts.batch.place(row)}: the function must return the fields to set, as in "
            f'{{"score": 0.5}}, or {{}} for none, not {fields!r:.60}. To drop records, use keep().'
        )
    verdicts.set(row, fields)


def _results(function: Callable[[Any], Any], batch: Batch) -> list[object]:
    try:
        returned = function(list(batch.records()))
        is_list = isinstance(returned, Iterable) and not isinstance(returned, Mapping | str)
        results = list(returned) if is_list else []
    except Exception as error:
        name_records(error, batch.origin(0), batch.origin(len(batch) - 1))
        raise
    if len(results) != len(batch):
        got = f"{len(results)} items" if is_list else type(returned).__name__
        raise InvalidValueError(
            f"{batch.place(0)} and on: with batch_size=, the function must return a list with a dict for "
            f"each of the {len(batch)} records that it gets, not {got}."
        )
    return results


def _in_sizes(batches: Iterable[Batch], size: int) -> Iterator[Batch]:
    """So that what a model makes of a record does not depend on where the files' batches happen to end."""
    origins: list[int] = []
    records: list[Any] = []
    for batch in batches:
        for origin, record in zip(batch.origins, batch.records(), strict=True):
            origins.append(origin)
            records.append(record)
            if len(records) == size:
                yield Batch(origins, records)
                origins, records = [], []
    if records:
        yield Batch(origins, records)
