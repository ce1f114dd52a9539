"""A folder in which each file has only its first records, for trying commands that open files themselves."""

from contextlib import suppress
from itertools import islice
from pathlib import Path

from flakemill._files import partial_beside
from flakemill.errors import FlakemillError
from flakemill.formats.compression import compressing, open_decompressed
from flakemill.formats.json_documents import is_document
from flakemill.formats.names import Options, data_names, format_of
from flakemill.formats.text import TextFile
from flakemill.records.reading import read_file


def copy_first(files: dict[str, Path], folder: Path, limit: int) -> None:
    """Make `folder`, whole or not at all. A file that is short, or that cannot be cut, is only linked."""
    partial, data = partial_beside(folder), set(data_names(files))
    partial.mkdir(parents=True)
    for name, file in files.items():
        (target := partial / name).parent.mkdir(parents=True, exist_ok=True)
        format = format_of(name) if name in data else None
        with suppress(FlakemillError):  # the commands may know how to read it
            if format == "parquet":
                _cut_parquet(file, target, limit)
            elif format in ("jsonl", "json", "csv", "tsv", "text"):
                _cut_lines(file, target, Options(format, skipped=lambda *_: None), limit)
        if not target.exists():
            target.symlink_to(file)
    partial.rename(folder)


def _cut_lines(file: Path, target: Path, options: Options, limit: int) -> None:
    if options.format in ("json", "jsonl") and is_document(TextFile(file, None), options):
        return
    for first_left_out, _ in islice(read_file(file, options), limit, limit + 1):
        with open_decompressed(file) as reader:
            content = b"".join(islice(reader, first_left_out - 1))
        if b"\0" not in content:  # in UTF-16, a line does not end with its line feed's first byte
            with target.open("wb") as raw, compressing(raw, target) as writer:
                writer.write(content)


def _cut_parquet(file: Path, target: Path, limit: int) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with suppress(pa.ArrowException), pq.ParquetFile(file) as whole:
        if whole.metadata.num_rows > limit:
            batches = whole.iter_batches(limit, use_threads=False)
            first = pa.Table.from_batches([next(batches)], whole.schema_arrow)
            while len(first) < limit:
                first = pa.concat_tables([first, pa.Table.from_batches([next(batches)], first.schema)])
            pq.write_table(first.slice(0, limit), target)
