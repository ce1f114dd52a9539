"""Encodes any amount of text a bounded batch at a time, and ends each text with eos."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from flakemill._prefetch import mapped_ahead
from flakemill.errors import FlakemillError, InvalidTypeError, InvalidValueError
from flakemill.tokens.array import TokenArray

BATCH_SIZE = 1 << 21  # characters; few enough to be in the processor's cache still when they are encoded
IN_MEMORY = 8  # a list or a column goes in batches this many times as large, which keep more threads busy
BATCH_ROWS = 1 << 17


class Encoder(Protocol):
    """What this layer needs of a tokenizer."""

    @property
    def vocab_size(self) -> int: ...
    @property
    def eos_token_id(self) -> int | None: ...
    @property
    def pad_token_id(self) -> int | None: ...
    @property
    def fingerprint(self) -> str: ...
    @property
    def _id_limit(self) -> int: ...
    def encode(self, text: str) -> list[int]: ...
    def encode_batch(
        self, texts: Iterable[str], *, allow_special: bool, threads: int | None
    ) -> TokenArray: ...


def checked_tokenizer(tokenizer: Encoder) -> Encoder:
    if not hasattr(tokenizer, "encode_batch") or not hasattr(tokenizer, "fingerprint"):
        raise InvalidTypeError(
            f"tokenizer must be one of flakemill's, not {type(tokenizer).__name__}; "
            'open another library\'s with flakemill.Tokenizer("tokenizer.json")'
        )
    return tokenizer


def eos_to_append(tokenizer: Encoder, remedy: str) -> int | None:
    """The eos id, or None if the tokenizer ends every text with it anyway."""
    eos = tokenizer.eos_token_id
    if eos is None:
        raise InvalidValueError(f"the tokenizer has no eos token to end each text with; {remedy}")
    # Both are asked, as eos may also serve for bos or for unknown words.
    return None if all(tokenizer.encode(text)[-1:] == [eos] for text in ("", "a")) else eos


def with_eos(batch: TokenArray, eos: int | None) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """The ids of a batch with `eos` after each document, and the documents' new offsets."""
    if eos is None:
        return batch.ids, batch.offsets
    offsets = batch.offsets + np.arange(len(batch.offsets))
    ends = offsets[1:] - 1
    is_text = np.ones(offsets[-1], np.bool_)
    is_text[ends] = False
    ids = np.empty(offsets[-1], np.promote_types(batch.ids.dtype, np.min_scalar_type(eos)))
    ids[is_text] = batch.ids
    ids[ends] = eos
    return ids, offsets


def encoded_batches(tokenizer: Encoder, texts: Any, threads: int | None) -> Iterator[TokenArray]:
    """Each batch is encoded while the next is read. `texts` is read on the caller's thread alone."""

    def encode(job: tuple[int, Any]) -> TokenArray:
        first, batch = job
        try:
            return tokenizer.encode_batch(batch, allow_special=False, threads=threads)
        except FlakemillError as error:
            raise _renumbered(error, first) from None

    jobs = _numbered(_batches(texts))
    # The first batch is encoded here, so that a short call starts no thread.
    yield from map(encode, jobs if threads == 1 else islice(jobs, 1))
    yield from mapped_ahead(encode, jobs, threads=1, ahead=1)


def _numbered(batches: Iterator[Any]) -> Iterator[tuple[int, Any]]:
    """Each batch, after the number of its first text."""
    first = 0
    for batch in batches:
        yield first, batch
        first += len(batch)
        del batch  # before the next is read


def _renumbered(error: FlakemillError, first: int) -> FlakemillError:
    """The error with a text's number in its batch changed to its number in all that the caller gave."""
    return type(error)(re.sub(r"^texts\[(\d+)", lambda found: f"texts[{first + int(found[1])}", str(error)))


def _batches(texts: Any) -> Iterator[Any]:
    # A library that is not loaded cannot have made the object.
    arrow, datasets = sys.modules.get("pyarrow"), sys.modules.get("datasets")
    if arrow and isinstance(texts, arrow.Array | arrow.ChunkedArray):
        return _column_batches(texts.slice, len(texts))
    if datasets and hasattr(datasets, "Column") and isinstance(texts, datasets.Column):
        source, name = texts.source, texts.column_name
        if isinstance(source, datasets.Dataset) and source.format["type"] != "custom":
            table = source.with_format("arrow", columns=[name])
            return _column_batches(lambda start, rows: table[start : start + rows][name], len(source))
    if isinstance(texts, str | bytes | bytearray | Mapping) or not (
        isinstance(texts, Iterable) or hasattr(texts, "__getitem__")
    ):
        raise InvalidTypeError(
            f"texts is a {type(texts).__name__}; pass a list of str, an iterable or a column"
        )
    return _iterable_batches(iter(texts), BATCH_SIZE * (IN_MEMORY if isinstance(texts, Sequence) else 1))


def _iterable_batches(texts: Iterator[Any], limit: int) -> Iterator[list[Any]]:
    batch: list[Any] = []
    size, step = 0, 1
    # Texts are taken in small groups, as a line of Python each would cost as much as encoding them.
    while group := list(islice(texts, step)):
        batch += group
        try:
            added = sum(map(len, group))
        except TypeError:  # not text: the tokenizer will say which
            added = limit
        size += added
        step = min(2 * step, 128) if added < limit // 16 else max(step // 2, 1)
        if size >= limit or len(batch) >= BATCH_ROWS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _column_batches(take: Callable[[int, int], Any], length: int) -> Iterator[Any]:
    start, rows, limit = 0, 1024, BATCH_SIZE * IN_MEMORY
    while start < length:
        batch = take(start, rows)
        if str(batch.type).startswith(("dictionary", "string_view")):
            batch = _as_plain_strings(batch)
        while batch.nbytes > 2 * limit and len(batch) > 1:
            batch = batch.slice(0, len(batch) // 2)
        start += len(batch)
        rows = min(max(len(batch) * limit // max(batch.nbytes, 1), 1), BATCH_ROWS)
        yield batch


def _as_plain_strings(batch: Any) -> Any:
    """A slice of these types reports the size of its whole column, so it is copied to one that does not."""
    import pyarrow as pa

    values = getattr(batch.type, "value_type", batch.type)
    return batch.cast(pa.large_string()) if "string" in str(values) else batch
