"""From a batch of rows to their texts, and through a compiled kernel."""

import sys
from typing import Any

from numpy.typing import NDArray

from flakemill._arguments import checked_text, thread_count
from flakemill._native.texts import read_batches
from flakemill.curation._native import kernels
from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.records.rows import Row
from flakemill.records.stream import check_records


def check_arguments(records: object, key: object) -> None:
    check_records(records, "records")
    if not isinstance(key, str):
        raise InvalidTypeError(
            f'key must name the field that holds the text, as "text" does, not be {key!r}.'
        )


def _texts(rows: list[Row], key: str) -> Any:
    from flakemill.records.columns import texts_of  # which loads PyArrow

    return texts_of(rows, key)


def checked(text: object, name: str) -> str:
    text = checked_text(text, name)
    if 4 * len(text) > kernels.MAX_TEXT_BYTES and len(text.encode()) > kernels.MAX_TEXT_BYTES:
        raise InvalidValueError(
            f"{name} has over {kernels.MAX_TEXT_BYTES:,} bytes. Cut it into several texts."
        )
    return text


def strings_of(rows: list[Row], key: str) -> list[str]:
    _texts(rows, key)  # explains a field that is missing, or is not text
    return [checked(row.field(key), f"{row.place()}: the field {key!r}") for row in rows]


def scan(kernel: kernels.Kernel, rows: list[Row], key: str) -> NDArray[Any]:
    """What the kernel finds in each row's text."""
    (batch,) = read_batches(_texts(rows, key), size=sys.maxsize)
    try:
        return kernel.run(batch, thread_count(None))
    except InvalidValueError:
        strings_of(rows, key)  # says the same of the record, by its file and line
        raise
