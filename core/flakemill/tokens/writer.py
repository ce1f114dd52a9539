"""Streams documents to token files."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from types import TracebackType
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flakemill._files import StrPath
from flakemill.errors import InvalidValueError
from flakemill.tokens import files
from flakemill.tokens.array import TokenArray
from flakemill.tokens.document_ids import NO_ID, checked_ids, encode_ids
from flakemill.tokens.encoding import Encoder, checked_tokenizer, encoded_batches, eos_to_append, with_eos
from flakemill.tokens.indexing import checked_mask, integer_array
from flakemill.tokens.pending import PendingFile

INT32_MAX = 2**31 - 1
ROWS_AT_ONCE = 1 << 18
WORTH_A_THREAD = 1 << 18  # ids


class TokenWriter:
    """Writes `prefix.bin` and `prefix.idx`, Megatron's indexed dataset, in constant memory.

    Use it in a `with` block. The files appear when the block ends; after an error or an interruption there
    are none, and earlier files of that name are as they were.
    """

    __module__ = "flakemill"

    def __init__(
        self, prefix: StrPath, tokenizer: Encoder, *, append_eos: bool = True, threads: int | None = None
    ) -> None:
        name = os.fspath(prefix)
        if name.endswith(("/", files.MASK)) or Path(name).name in ("", ".."):
            raise InvalidValueError(
                f"prefix {name!r} must end with a name, as 'out/tokens' does, and not with {files.MASK!r}"
            )
        self._prefix = str(Path(name[:-4] if name.endswith((files.BIN, files.IDX)) else name).absolute())
        self._tokenizer = checked_tokenizer(tokenizer)
        self._append_eos, self._threads = append_eos, threads
        self._id_limit = tokenizer._id_limit
        if self._id_limit > INT32_MAX + 1:
            raise InvalidValueError(f"token files hold ids up to {INT32_MAX}, not {self._id_limit - 1}")
        self._dtype = np.dtype("<u2" if self._id_limit <= 2**16 else "<i4")  # Megatron has no uint32
        self._writing: Future[None] | None = None
        self._pending: dict[str, PendingFile] = {}
        self._documents = self._tokens = 0
        self._id_lines = self._id_bytes = 0
        self._torn = False

    def __enter__(self) -> Self:
        if self._pending:
            raise InvalidValueError("this TokenWriter is already open")
        Path(self._prefix).parent.mkdir(parents=True, exist_ok=True)
        self._documents = self._tokens = self._id_lines = self._id_bytes = 0
        self._torn = False
        self._create(files.BIN)
        self._lengths = self._create(files.IDX)
        self._lengths.seek(files.HEADER.size)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if kind is None:
                self._finish()
        finally:
            self._writing = None
            while self._pending:
                self._pending.popitem()[1].close()

    def add(self, texts: Iterable[str]) -> None:
        """Encode each text of a list, an iterable, or an Arrow or `datasets` column as one document.

        A call that raises adds nothing.
        """
        self._check_usable()
        eos = eos_to_append(self._tokenizer, "pass append_eos=False") if self._append_eos else None
        before = self._documents, self._tokens, self._id_lines, self._id_bytes
        try:
            self._write_batches(encoded_batches(self._tokenizer, texts, self._threads), eos)
        except BaseException:
            self._cut_back(*before)
            raise

    def add_records(self, records: Iterable[Mapping[str, Any]], key: str = "text") -> None:
        """Encode each record's `key` as one document, and store its `id`, which is text or an integer.

        `TokenArray.document_ids` has them, with None for a record that had none. A call that raises adds
        nothing.
        """
        from flakemill.tokens.record_texts import texts_of  # only this needs the readers

        self._check_usable()
        number = self._documents

        def take_ids(ids: list[Any]) -> None:
            nonlocal number
            self._write_document_ids(checked_ids(ids), number)
            number += len(ids)

        self.add(texts_of(records, key, take_ids))

    def add_ids(
        self, ids: ArrayLike, mask: ArrayLike | None = None, *, document_id: str | int | None = None
    ) -> None:
        """Add one encoded document as it is. `mask` has a 1 for each id to learn, and a 0 for the others.

        Once any document has a mask, all that have none count as all 1. `document_id` is stored as by
        `add_records`.
        """
        self._check_usable()
        document, record_ids = integer_array(ids, "ids"), checked_ids([document_id])
        flags = None if mask is None else checked_mask(mask, len(document))
        self._write(document, np.array([len(document)]), flags)
        self._write_document_ids(record_ids, self._documents - 1)

    def _check_usable(self) -> None:
        """Wait for the batch that is being written, and raise its error if it had one."""
        writing, self._writing = self._writing, None
        if writing:
            writing.result()
        if not self._pending:
            raise InvalidValueError("use a TokenWriter inside its block: `with TokenWriter(...) as writer:`")
        if self._torn:
            raise InvalidValueError(f"an earlier write to {self._prefix}{files.BIN} failed; start again")

    def _create(self, suffix: str) -> BinaryIO:
        self._pending[suffix] = PendingFile(self._prefix + suffix)
        return self._pending[suffix].file

    def _cut_back(self, documents: int, tokens: int, id_lines: int, id_bytes: int) -> None:
        """Otherwise what a caller who carries on is left with would depend on where a batch ended."""
        self._writing = None
        if self._torn:
            return
        self._torn = True
        sizes = {
            files.BIN: tokens * self._dtype.itemsize,
            files.IDX: files.HEADER.size + 4 * documents,
            files.MASK + files.BIN: tokens,
            files.IDS: id_bytes,
        }
        for suffix, pending in self._pending.items():
            pending.file.truncate(pending.file.seek(sizes[suffix]))
        self._id_lines, self._id_bytes = id_lines, id_bytes
        self._documents, self._tokens, self._torn = documents, tokens, False

    def _write_document_ids(self, ids: list[Any], first: int) -> None:
        """Those of the documents from `first` on. Ids that are None wait, so that they alone make no file."""
        if any(id_ is not None for id_ in ids):
            self._write_id_lines(ids, first)

    def _write_id_lines(self, ids: list[Any], first: int) -> None:
        file = self._pending[files.IDS].file if files.IDS in self._pending else self._create(files.IDS)
        _write_repeated(file, NO_ID, first - self._id_lines)
        self._id_bytes += len(NO_ID) * (first - self._id_lines) + file.write(encode_ids(ids))
        self._id_lines = first + len(ids)

    def _write_batches(self, batches: Iterable[TokenArray], eos: int | None) -> None:
        with ThreadPoolExecutor(1) as background:
            for batch in batches:
                self._check_usable()
                if len(batch.ids) < WORTH_A_THREAD or self._threads == 1:
                    self._write_batch(batch, eos)
                else:  # while the next batch is read and encoded
                    self._writing = background.submit(self._write_batch, batch, eos)
        self._check_usable()

    def _write_batch(self, batch: TokenArray, eos: int | None) -> None:
        ids, offsets = with_eos(batch, eos)
        self._write(ids, np.diff(offsets), None)

    def _write(self, ids: NDArray[Any], lengths: NDArray[Any], mask: NDArray[np.uint8] | None) -> None:
        for extreme in (ids.max(initial=0), ids.min(initial=0) if ids.dtype.kind == "i" else 0):
            if not 0 <= extreme < self._id_limit:
                raise InvalidValueError(
                    f"the id {extreme} does not fit the tokenizer, whose largest is {self._id_limit - 1}"
                )
        if lengths.max(initial=0) > INT32_MAX:
            raise InvalidValueError(f"a document may have {INT32_MAX:,} ids at most; split it")
        self._torn = True  # stays so if a write fails and the caller carries on
        if mask is not None and files.MASK + files.BIN not in self._pending:
            _write_repeated(self._create(files.MASK + files.BIN), b"\1", self._tokens)
        if masks := self._pending.get(files.MASK + files.BIN):
            masks.file.write((np.ones(len(ids), np.uint8) if mask is None else mask).data)
        self._pending[files.BIN].file.write(np.ascontiguousarray(ids, self._dtype).data)
        self._lengths.write(lengths.astype("<i4").data)
        self._documents += len(lengths)
        self._tokens += len(ids)
        self._torn = False

    def _finish(self) -> None:
        self._check_usable()
        self._lengths.flush()
        masked = files.MASK + files.BIN in self._pending
        if masked:
            mask_index = self._create(files.MASK + files.IDX)
            mask_index.seek(files.HEADER.size)
            mask_index.writelines(lengths.data for lengths in self._written_lengths())
            self._complete_index(mask_index, np.dtype(np.uint8))
        self._complete_index(self._lengths, self._dtype)
        self._pending[files.BIN].file.flush()
        meta = {
            "version": files.META_VERSION,
            "tokenizer": self._tokenizer.fingerprint,
            "vocab_size": self._tokenizer.vocab_size,
            "eos_token_id": self._tokenizer.eos_token_id,
            "pad_token_id": self._tokenizer.pad_token_id,
            "documents": self._documents,
            "tokens": self._tokens,
            "mask": masked,
            "edges": files.edge_checksum([self._pending[files.BIN].file, self._lengths]),
        }
        if masked:
            (flags := self._pending[files.MASK + files.BIN].file).flush()
            meta["mask_edges"] = files.edge_checksum([flags, mask_index])
        if self._id_lines:
            self._write_id_lines([], self._documents)
            (lines := self._pending[files.IDS].file).flush()
            meta["ids_edges"] = files.edge_checksum([lines])
        elif taken_back := self._pending.pop(files.IDS, None):
            taken_back.discard()
        self._create(files.META).write(json.dumps(meta, indent=2).encode() + b"\n")
        self._publish()

    def _written_lengths(self) -> Iterator[NDArray[np.int32]]:
        for start in range(0, self._documents, ROWS_AT_ONCE):
            count = min(ROWS_AT_ONCE, self._documents - start)
            yield np.frombuffer(
                os.pread(self._lengths.fileno(), 4 * count, files.HEADER.size + 4 * start), "<i4"
            )

    def _complete_index(self, index: BinaryIO, dtype: np.dtype[Any]) -> None:
        """Append to the lengths each document's position in bytes and its bounds, then write the header."""
        position = 0
        for lengths in self._written_lengths():
            ends = position + np.cumsum(lengths, dtype=np.int64)
            index.write(((ends - lengths) * dtype.itemsize).astype("<i8").data)
            position = int(ends[-1])
        bounds = self._documents + 1
        for start in range(0, bounds, ROWS_AT_ONCE):
            index.write(np.arange(start, min(start + ROWS_AT_ONCE, bounds), dtype="<i8").data)
        code = next(code for code, known in files.DTYPES.items() if known == dtype)
        index.seek(0)
        index.write(files.HEADER.pack(files.MAGIC, 1, code, self._documents, bounds))
        index.flush()

    def _publish(self) -> None:
        for pending in self._pending.values():
            pending.stage()
        # The index goes first and comes last, so that a mixture of old and new files never opens.
        for suffix in files.SUFFIXES:
            Path(self._prefix + suffix).unlink(missing_ok=True)
        for suffix in reversed(files.SUFFIXES):
            if suffix in self._pending:
                self._pending[suffix].publish()


def _write_repeated(file: BinaryIO, piece: bytes, count: int) -> None:
    for start in range(0, count, 1 << 22):
        file.write(piece * min(1 << 22, count - start))
