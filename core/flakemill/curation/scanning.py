"""From a batch of rows to their texts, and through a compiled kernel."""

import sys
from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from flakemill._arguments import checked_text, thread_count
from flakemill._native.texts import read_batches
from flakemill.curation._native import kernels
from flakemill.curation.chats import chats_of, turns
from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.formats.batch import Batch
from flakemill.records.script_records import check_records


def check_arguments(records: object, key: object) -> None:
    check_records(records, "records")
    check_field(key, "key")


def check_field(name: object, argument: str) -> None:
    if not isinstance(name, str):
        raise InvalidTypeError(f'{argument} must name the field, as "text" does, not be {name!r}.')


def checked(text: object, name: str) -> str:
    text = checked_text(text, name)
    if 4 * len(text) > kernels.MAX_TEXT_BYTES and len(text.encode()) > kernels.MAX_TEXT_BYTES:
        raise InvalidValueError(
            f"{name} has over {kernels.MAX_TEXT_BYTES:,} bytes. Cut it into several texts."
        )
    return text


def checked_strings(texts: list[str], rows: Iterable[int], batch: Batch, key: str) -> list[str]:
    """Each of the `texts` comes from the field of one of the `rows`."""
    for text, row in zip(texts, rows, strict=True):
        if not text.isascii() or len(text) > kernels.MAX_TEXT_BYTES:
            checked(text, f"{batch.place(row)}: the field {key!r}")
    return texts


def strings_of(batch: Batch, key: str) -> list[str]:
    """Each record's text, or the turns of its chat with a line break between them."""
    chats = chats_of(batch, key)
    texts = batch.texts(key) if chats is None else ["\n".join(turns(chat)) for chat in chats]
    return checked_strings(texts, range(len(batch)), batch, key)


def scan_texts(kernel: kernels.Kernel, texts: Any) -> NDArray[Any]:
    (read,) = read_batches(texts, size=sys.maxsize)
    return kernel.run(read, thread_count(None))


def scan(kernel: kernels.Kernel, batch: Batch, key: str) -> NDArray[Any]:
    """What the kernel finds in each record's field, which must be text."""
    column = batch.arrow_texts(key)
    texts = batch.texts(key) if column is None else column
    try:
        return scan_texts(kernel, texts)
    except InvalidValueError:
        strings_of(batch, key)  # says the same of the record, by its file and line
        raise


def scan_parts(kernel: kernels.Kernel, parts: list[list[str]], batch: Batch, key: str) -> NDArray[Any]:
    """What the kernel finds in each of the `parts`, of which every record has one or more."""
    rows = (row for row, texts in enumerate(parts) for _ in texts)
    return scan_texts(kernel, checked_strings([text for texts in parts for text in texts], rows, batch, key))
