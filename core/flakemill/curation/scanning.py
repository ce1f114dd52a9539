"""From a batch of rows to their texts, and through a compiled kernel."""

import sys
from typing import Any

from numpy.typing import NDArray

from flakemill._arguments import checked_text, thread_count
from flakemill._native.texts import read_batches
from flakemill.curation._native import kernels
from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.formats.batch import Batch
from flakemill.records.script_records import check_records


def check_arguments(records: object, key: object) -> None:
    check_records(records, "records")
    if not isinstance(key, str):
        raise InvalidTypeError(
            f'key must name the field that holds the text, as "text" does, not be {key!r}.'
        )


def checked(text: object, name: str) -> str:
    text = checked_text(text, name)
    if 4 * len(text) > kernels.MAX_TEXT_BYTES and len(text.encode()) > kernels.MAX_TEXT_BYTES:
        raise InvalidValueError(
            f"{name} has over {kernels.MAX_TEXT_BYTES:,} bytes. Cut it into several texts."
        )
    return text


def strings_of(batch: Batch, key: str) -> list[str]:
    return [
        checked(text, f"{batch.place(row)}: the field {key!r}") for row, text in enumerate(batch.texts(key))
    ]


def scan(kernel: kernels.Kernel, batch: Batch, key: str) -> NDArray[Any]:
    """What the kernel finds in each record's text."""
    column = batch.arrow_texts(key)
    (texts,) = read_batches(batch.texts(key) if column is None else column, size=sys.maxsize)
    try:
        return kernel.run(texts, thread_count(None))
    except InvalidValueError:
        strings_of(batch, key)  # says the same of the record, by its file and line
        raise
