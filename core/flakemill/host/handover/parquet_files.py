"""Writing one split as Parquet files of the size that the Hub expects."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

# Both before compression, as `datasets` counts them.
FILE_BYTES = 500_000_000
ROW_GROUP_BYTES = 32_000_000
_BATCH_BYTES = 1 << 21


def batches_of(path: Path) -> Iterator[Any]:
    """A Parquet file's rows, a few megabytes at a time however large its row groups are."""
    with pq.ParquetFile(path, page_checksum_verification=True, buffer_size=1 << 20, pre_buffer=False) as file:
        for index in range(file.num_row_groups):
            group = file.metadata.row_group(index)
            rows = _BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
            yield from file.iter_batches(max(1, min(rows, 4096)), row_groups=[index], use_threads=False)


def _row_groups(batches: Iterable[Any]) -> Iterator[Any]:
    group, size = [], 0
    for batch in batches:
        group.append(batch)
        size += batch.nbytes
        if size >= ROW_GROUP_BYTES:
            yield pa.Table.from_batches(group)
            group, size = [], 0
    if group:
        yield pa.Table.from_batches(group)


def write_split(folder: Path, split: str, schema: Any, batches: Iterable[Any]) -> tuple[list[Path], int]:
    """Return the files, which are named as on the Hub, and the size of the rows in memory."""
    folder.mkdir(parents=True, exist_ok=True)
    groups, total = _row_groups(batches), 0
    written: list[Path] = []
    for first in groups:
        written.append(folder / f"{split}-{len(written):05}")
        limit = total + FILE_BYTES - ROW_GROUP_BYTES
        options = {"compression": "zstd", "write_page_checksum": True, "write_page_index": True}
        with pq.ParquetWriter(written[-1], schema, **options) as writer:
            for group in chain([first], groups):
                writer.write_table(group)
                total += group.nbytes
                if total >= limit:
                    break
    return [path.rename(f"{path}-of-{len(written):05}.parquet") for path in written], total
