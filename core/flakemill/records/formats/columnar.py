"""Parquet and Arrow files."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from flakemill.errors import FormatError
from flakemill.records.formats.compression import compression_of, read_chunks
from flakemill.records.formats.names import Options, Selection
from flakemill.records.stream import Record

_ROWS = 256


def read_columnar(path: Path, options: Options, selection: Selection) -> Iterator[tuple[int, Record]]:
    import pyarrow as pa

    with _uncompressed(path) as file:
        head = file.read(64)
        if not head:
            return
        if head.startswith(b"version https://git-lfs"):
            raise FormatError(f"{path} is a Git LFS pointer. Fetch the data with `git lfs pull`.")
        file.seek(0)
        try:
            is_parquet = options.format == "parquet"
            batches = _parquet_batches(file, selection.after) if is_parquet else _arrow_batches(file, head)
            for start, batch in batches:
                if len(set(batch.schema.names)) < batch.num_columns:
                    raise FormatError(f"{path} has two columns of one name: {batch.schema.names}.")
                yield from _rows(path, options, selection, start, batch)
        except (pa.ArrowException, OSError) as error:
            raise FormatError(
                f"{path} is damaged, or is not {str(options.format).title()}: {error}"
            ) from None


def _rows(
    path: Path, options: Options, selection: Selection, start: int, batch: Any
) -> Iterator[tuple[int, Record]]:
    wanted = [row for row in range(batch.num_rows) if selection.takes(start + row, start + row + 1)]
    if not wanted:
        return
    try:
        records = (batch if len(wanted) == batch.num_rows else batch.take(wanted)).to_pylist()
    except (ValueError, OverflowError, NotImplementedError):
        records = []  # row by row, to find the one at fault
    for index, row in enumerate(wanted):
        try:
            record = records[index] if records else batch.slice(row, 1).to_pylist()[0]
        except (ValueError, OverflowError) as error:
            options.reject(f"{path}, row {start + row + 1}", "bad value", f"it cannot be read ({error}).")
        else:
            yield start + row + 1, record


@contextmanager
def _uncompressed(path: Path) -> Iterator[IO[bytes]]:
    if compression_of(path) is None:
        with path.open("rb") as file:
            yield file
    else:  # both formats are read from their end
        with tempfile.TemporaryFile() as copy:
            copy.writelines(read_chunks(path))
            copy.seek(0)
            yield copy


def _parquet_batches(file: IO[bytes], after: int) -> Iterator[tuple[int, Any]]:
    import pyarrow.parquet as pq

    # With a buffer, a large row group is read page by page instead of whole.
    parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    start = 0
    for group in range(parquet.num_row_groups):
        rows = parquet.metadata.row_group(group).num_rows
        if start + rows <= after:
            start += rows
            continue
        for batch in parquet.iter_batches(_ROWS, row_groups=[group], use_threads=False):
            yield start, batch
            start += batch.num_rows


def _arrow_batches(file: IO[bytes], head: bytes) -> Iterator[tuple[int, Any]]:
    import pyarrow as pa

    if head.startswith(b"ARROW1"):
        reader = pa.ipc.open_file(file)
        batches = map(reader.get_batch, range(reader.num_record_batches))
    else:  # the stream format, which `datasets` saves
        batches = pa.ipc.open_stream(file)
    start = 0
    for batch in batches:
        batch.validate(full=True)
        for offset in range(0, batch.num_rows, _ROWS):
            yield start + offset, batch.slice(offset, _ROWS)
        start += batch.num_rows
