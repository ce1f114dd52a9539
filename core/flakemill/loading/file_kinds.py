"""Names files that would otherwise be read as lines of text, and tokenized."""

import re
from pathlib import Path

from flakemill.errors import FormatError
from flakemill.formats.compression import open_decompressed

HEAD_BYTES = 1 << 12
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1a\x1c-\x1f]")
_WIDE_TEXT = rb"\xff\xfe|(\0\0)?\xfe\xff"
_NEVER_TEXT = {
    "a web crawl archive (WARC or WET)": rb"WARC/\d+\.\d+\r?\n",
    "a web crawl archive (ARC)": rb"filedesc://",
    "the index of a web crawl (CDX)": rb" CDX [A-Za-z] |[\w,-]+\)/\S* \d{14} ",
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


def format_by_content(file: Path, encoding: str | None) -> str | None:
    """The format of a file whose name tells none, or None if it is plain text."""
    head = _head(file)
    if format := _recognised(head, _OUR_FORMATS):
        return format
    _refuse(file, _recognised(head, _NEVER_TEXT | _TEXT_BY_NAME_ONLY))
    # Small token ids can pass for UTF-16, so here that needs its mark or the caller's word.
    if encoding is None and not re.match(_WIDE_TEXT, head) and len(_CONTROL.findall(head)) > len(head) / 50:
        raise FormatError(
            f"{file} is binary data, such as another tool's token ids or index, and not plain text; write "
            'its documents with TokenWriter or, if it is text, pass an encoding= such as "utf-16-le"'
        )
    return None


def refuse_foreign(file: Path) -> None:
    _refuse(file, _recognised(_head(file), _NEVER_TEXT))


def _refuse(file: Path, kind: str | None) -> None:
    if kind:
        raise FormatError(
            f"{file} is {kind}, not plain text or a format that the loaders read; "
            "get its documents out with the tool that it belongs to, and write them with write_records"
        )


def _head(file: Path) -> bytes:
    with open_decompressed(file) as content:
        return content.read(HEAD_BYTES)


def _recognised(head: bytes, signatures: dict[str, bytes]) -> str | None:
    return next((kind for kind, start in signatures.items() if re.match(start, head, re.DOTALL)), None)
