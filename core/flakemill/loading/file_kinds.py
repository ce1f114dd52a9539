"""Names files that would otherwise be read as lines of text, and tokenized."""

import re
from pathlib import Path

from flakemill.errors import FormatError
from flakemill.records.formats.compression import open_decompressed

HEAD_BYTES = 1 << 12
_NEVER_TEXT = {
    "a web crawl archive (WARC or WET)": rb"WARC/\d+\.\d+\r?\n",
    "a web crawl archive (ARC)": rb"filedesc://",
    "a tar archive": rb".{257}ustar[\0 ]",
    "a zip archive, or a PyTorch or NumPy file that is one": rb"PK\x03\x04",
    "a NumPy array": rb"\x93NUMPY",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "an HDF5 file": rb"\x89HDF\r\n",
    "an SQLite database": rb"SQLite format 3\0",
    "a PDF document": rb"%PDF-\d",
    "a safetensors file": rb'.{4}\0{4}\{"',
    "the index of token files": rb"(MMIDIDX|TNTIDX)\0\0",
    "the index of a MosaicML Streaming dataset": rb'\{\s*"shards":\s*\[\s*\{\s*"(column_|compression)',
    "the index of a LitData dataset": rb'\{\s*"chunks":\s*\[\s*\{\s*"chunk_',
}
# These may be meant as text, but not unless the file's name says so.
_TEXT_BY_NAME_ONLY = {
    "an XML document": rb"(\xef\xbb\xbf)?\s*<(\?xml|mediawiki)\s",
    "a web page": rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html[\s>])",
}
_OUR_FORMATS = {
    "parquet": rb"PAR1\x15",
    "arrow": rb"ARROW1\0\0",
    "jsonl": rb'(\xef\xbb\xbf)?\{\s*"[^"\n]*"\s*:',
}


def format_by_content(file: Path) -> str | None:
    """The format of a file whose name tells none, if it is one of ours other than plain text."""
    return _recognised(file, _OUR_FORMATS)


def refuse_foreign(file: Path, *, is_named: bool) -> None:
    if kind := _recognised(file, _NEVER_TEXT if is_named else _NEVER_TEXT | _TEXT_BY_NAME_ONLY):
        raise FormatError(
            f"{file} is {kind}, not plain text or a format that the loaders read; "
            "get its documents out with the tool that it belongs to, and write them with write_records"
        )


def _recognised(file: Path, signatures: dict[str, bytes]) -> str | None:
    with open_decompressed(file) as content:
        head = content.read(HEAD_BYTES)
    return next((kind for kind, start in signatures.items() if re.match(start, head, re.DOTALL)), None)
