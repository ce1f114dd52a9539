"""Names files that would otherwise be read as lines of text, and tokenized."""

import re
from pathlib import Path

from flakemill.errors import FormatError
from flakemill.formats.text import TextFile

_HEAD_BYTES = 1 << 12
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1a\x1c-\x1f]")
# What `TextFile` lets pass, as it begins like text.
_NO_DOCUMENTS = {
    "a web crawl archive (WARC or WET)": rb"WARC/\d+\.\d+\r?\n",
    "a web crawl archive (ARC)": rb"filedesc://",
    "the index of a web crawl (CDX)": rb" CDX [A-Za-z] |[\w,-]+\)/\S* \d{14} ",
    "a safetensors file": rb'.{4}\0{4}\{"',
    "the index of a MosaicML Streaming dataset": rb'\{\s*"shards":\s*\[\s*\{\s*"(column_|compression)',
    "the index of a LitData dataset": rb'\{\s*"chunks":\s*\[\s*\{\s*"chunk_',
}
# These may be meant as text, but not unless the file's name says so.
_TEXT_BY_NAME_ONLY = {
    "an XML document": rb"\s*<(\?xml|mediawiki)\s",
    "a web page": rb"(?i)\s*<(!doctype html|html[\s>])",
}


def format_by_content(file: Path, encoding: str | None) -> str | None:
    """The format of a file whose name tells none, or None if it is plain text."""
    head = checked_head(file, encoding, _NO_DOCUMENTS | _TEXT_BY_NAME_ONLY)
    if len(_CONTROL.findall(head)) > len(head) / 50:
        raise FormatError(
            f"{file} is binary data, such as another tool's token ids or index, and not plain text; write "
            'its documents with TokenWriter or, if it is text, pass an encoding= such as "utf-16-le"'
        )
    return "jsonl" if re.match(rb'\{\s*"[^"\n]*"\s*:', head) else None


def checked_head(file: Path, encoding: str | None, refused: dict[str, bytes] = _NO_DOCUMENTS) -> bytes:
    # No encoding is guessed, since small token ids can pass for UTF-16.
    head = next(TextFile(file, encoding or "utf-8").chunks())[:_HEAD_BYTES]
    for kind, start in refused.items():
        if re.match(start, head, re.DOTALL):
            raise FormatError(
                f"{file} is {kind}, not plain text or a format that the loaders read; "
                "get its documents out with the tool that it belongs to, and write them with write_records"
            )
    return head
