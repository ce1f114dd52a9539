"""Takes records apart into their texts and their ids."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.formats.batch import BATCH_ROWS, Batch
from flakemill.records.script_records import check_records, is_arrow
from flakemill.records.stream import Stream, batches_of

TakeIds = Callable[[list[Any]], None]


def texts_of(records: Iterable[Any], key: str, take_ids: TakeIds) -> Iterator[str]:
    """Each record's text. By the time that they run out, `take_ids` has had all the ids, in order."""
    check_records(records, "records")
    if isinstance(records, Stream) or is_arrow(records, "Table", "RecordBatch", "RecordBatchReader"):
        batches = batches_of(records)
    elif isinstance(records, list):
        batches = (
            Batch(range(start + 1, len(records) + 1)[:BATCH_ROWS], records[start : start + BATCH_ROWS])
            for start in range(0, len(records), BATCH_ROWS)
        )
    else:
        return _one_by_one(records, key, take_ids)
    return chain.from_iterable(_of_batch(batch, key, take_ids) for batch in batches)


def _of_batch(batch: Batch, key: str, take_ids: TakeIds) -> list[str]:
    texts = batch.texts(key)
    try:
        ids = batch.values("id")
    except InvalidValueError:  # some record has none
        ids = [record.get("id") for record in batch.records()]
    take_ids(ids)
    return texts


def _one_by_one(records: Iterable[Any], key: str, take_ids: TakeIds) -> Iterator[str]:
    """A generator may change a record that it has yielded, and copies would cost more than encoding."""
    ids: list[Any] = []
    for number, record in enumerate(records):
        try:
            text = record[key]
            ids.append(record.get("id"))
        except (KeyError, TypeError, AttributeError):
            if isinstance(record, Mapping):
                problem = f"records[{number}] has no field {key!r}; pass key= one of {list(record)!r:.200}"
                raise InvalidValueError(problem) from None
            problem = f"records[{number}] is {type(record).__name__}, not a dict; `add` takes texts"
            raise InvalidTypeError(problem) from None
        if len(ids) == BATCH_ROWS:
            take_ids(ids)
            ids = []
        yield text
    take_ids(ids)
