"""Counting the rows and tokens in a result's files, for the manifest."""

import re
import warnings
from pathlib import Path
from typing import Any

from flakemill.formats.compression import read_chunks
from flakemill.formats.names import format_of
from flakemill.results import pickles

_BLANK_LINE = re.compile(rb"\n[ \t\r]*(?=\n)")


def measure(path: Path) -> dict[str, int]:
    """`rows` and `tokens`, as far as the file has them."""
    kind = "pickle" if path.suffix in pickles.SUFFIXES else format_of(path) or path.suffix
    if kind not in _COUNTERS:
        return {}
    try:
        with warnings.catch_warnings(action="ignore"):
            return _COUNTERS[kind](path)
    except Exception:  # a recipe may drop any bytes under any name, and that must not fail its build
        return {}


def _pickle(path: Path) -> dict[str, int]:
    from flakemill.results.contents import dataset_columns, parts
    from flakemill.tokens import TokenArray

    content = pickles.open_pickle(path, whole=False)
    tables = [columns for _, part in parts(content) if (columns := dataset_columns(part))]
    if not tables:
        return {}
    return {
        "rows": sum(len(columns[0]) for columns in tables),
        "tokens": sum(len(it.ids) for columns in tables for it in columns if isinstance(it, TokenArray)),
    }


def _token_files(path: Path) -> dict[str, int]:
    """Counted once, on the `.bin` that holds the ids."""
    from flakemill.tokens import files

    prefix = files.token_prefix(path)
    if prefix is None or str(path) != prefix + files.BIN:
        return {}
    pair = files.read_pair(prefix)
    return {"rows": pair.documents, "tokens": pair.tokens}


def _json_lines(path: Path) -> dict[str, int]:
    rows = 0
    unfinished = b""  # one byte stands for a line that goes on in the next chunk, unless it is blank so far
    for chunk in read_chunks(path):
        text = b"\n" + unfinished + chunk
        rows += text.count(b"\n") - 1 - len(_BLANK_LINE.findall(text))
        unfinished = text[text.rfind(b"\n") :].strip()[:1]
    return {"rows": rows + len(unfinished)}


def _by_reading(path: Path) -> dict[str, int]:
    from flakemill.records.reading import read_file

    return {"rows": sum(1 for _ in read_file(path))}


def _parquet(path: Path) -> dict[str, int]:
    import pyarrow.parquet

    return {"rows": pyarrow.parquet.read_metadata(path).num_rows}


def _arrow(path: Path) -> dict[str, int]:
    import pyarrow as pa

    with pa.memory_map(str(path)) as file:
        if file.read_at(6, 0) == b"ARROW1":
            reader = pa.ipc.open_file(file)
            return {"rows": sum(reader.get_batch(n).num_rows for n in range(reader.num_record_batches))}
        return {"rows": sum(batch.num_rows for batch in pa.ipc.open_stream(file))}


def arrow_schema(path: Path) -> Any:
    """Of a Parquet or Arrow file."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with pa.memory_map(str(path)) as file:
        if format_of(path) == "parquet":
            return pq.read_schema(file)
        return (pa.ipc.open_file if file.read_at(6, 0) == b"ARROW1" else pa.ipc.open_stream)(file).schema


_COUNTERS = {
    "pickle": _pickle,
    ".bin": _token_files,
    "jsonl": _json_lines,
    "csv": _by_reading,
    "tsv": _by_reading,
    "webdataset": _by_reading,
    "parquet": _parquet,
    "arrow": _arrow,
}
