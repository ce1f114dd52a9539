"""WARC and WET files, through fastwarc. A record is a page, and the other responses are counted by reason."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flakemill._optional import optional
from flakemill.errors import FormatError
from flakemill.formats.compression import compression_of, open_decompressed, open_zstd
from flakemill.formats.names import Options, Record, Selection

LARGEST_PAGE = 1 << 25  # as it is stored, and decompressed
_LONGEST_HEADERS = 1 << 16
_MOST_CODINGS = 5
_NO_ANSWERS = ("warcinfo", "request", "metadata")
_HTML_TYPE = re.compile(r"\s*(text/html|application/xhtml\+xml)\b", re.IGNORECASE)
_HTML_START = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype\s+html|html|head|body)[\s>]", re.IGNORECASE)


class _NoPageError(Exception):
    """Its argument is the reason under which the record is counted."""


def read_warc(path: Path, options: Options, selection: Selection) -> Iterator[tuple[int, Record | str]]:
    """What is no page is given as the reason for that."""
    to_unicode = optional("w3lib.encoding", "warc", f"Reading {path}").html_to_unicode
    for position, entry, block in _blocks(path, selection):
        try:
            yield position, _record(entry, block, to_unicode)
        except _NoPageError as reason:
            yield position, str(reason)


def _blocks(path: Path, selection: Selection) -> Iterator[tuple[int, Any, bytes | None]]:
    """The selected entries with their content, unless that is too large. All that fails here is the file."""
    warc = optional("fastwarc.warc", "warc", f"Reading {path}")
    index = offset = 0
    try:
        is_gzip = _is_gzipped_once(path)  # which fastwarc decompresses twice as fast as Python does
        with path.open("rb") if is_gzip else open_decompressed(path) as file:
            for entry in warc.ArchiveIterator(file, parse_http=False, stream_detect=is_gzip):
                offset, size = entry.stream_pos, entry.content_length
                is_answer = entry.headers.get("WARC-Type") not in _NO_ANSWERS
                is_wanted = is_answer and selection.takes(index, index + 1)
                block = entry.reader.read() if is_wanted and size <= LARGEST_PAGE else None
                # fastwarc takes the end of the file for the end of the entry.
                found = entry.consume() if block is None else len(block)
                if found != size or not entry.headers.get("Content-Length"):
                    raise EOFError("it ends in the middle of a record")
                index += is_answer
                if is_wanted:
                    yield index, entry, block
        if is_gzip:
            _check_last_member(path, offset)
    except (OSError, EOFError, zlib.error) as error:
        if getattr(error, "errno", None):
            raise
        raise FormatError(
            f"{path} is damaged or cut, in or after the record at offset {offset}: {error}. Fetch it again."
        ) from None


def _is_gzipped_once(path: Path) -> bool:
    if compression_of(path) != "gzip":
        return False
    with gzip.open(path) as file:
        return file.read(5) == b"WARC/"


def _check_last_member(path: Path, offset: int) -> None:
    """fastwarc does not notice that a gzip member is cut."""
    with path.open("rb") as file:
        file.seek(offset)
        file.seek(offset if file.read(3) == b"\x1f\x8b\x08" else 0)  # it may be compressed as a whole
        with gzip.open(file) as rest:
            while rest.read(1 << 20):
                pass


def _record(entry: Any, block: bytes | None, to_unicode: Any) -> Record:
    headers = entry.headers
    kind, url = headers.get("WARC-Type"), headers.get("WARC-Target-URI", "")
    if url.startswith("<"):  # as wget writes it
        url = url[1:].removesuffix(">")
    if kind not in ("response", "conversion"):
        raise _NoPageError("revisit" if kind == "revisit" else "not a response")
    if block is None:
        raise _NoPageError("too large")
    record = {"id": headers.get("WARC-Record-ID"), "url": url, "date": headers.get("WARC-Date")}
    try:
        if kind == "response":
            content_type, body = _html(entry, block)
            return record | {"html": to_unicode(content_type, body, url=url)[1]}
        if not headers.get("Content-Type", "text/plain").startswith("text/plain"):
            raise _NoPageError("not text")
        return record | {"text": block.decode()}
    except (OSError, EOFError, zlib.error, UnicodeError):
        raise _NoPageError("damaged") from None


def _html(entry: Any, block: bytes) -> tuple[str | None, bytes]:
    """A response's Content-Type and body."""
    if not block.startswith(b"HTTP/"):
        raise _NoPageError("not HTTP")
    entry.set_bytes_content(head := block[:_LONGEST_HEADERS])  # so that the body is not copied twice
    entry.is_http = True
    entry.parse_http(auto_decode="none", max_header_len=_LONGEST_HEADERS - 1, quirks_mode=True)
    http = entry.http_headers
    if http.status_code not in (200, 203):
        raise _NoPageError(f"status {http.status_code}" if http.status_code else "damaged")
    content_type = http.get("Content-Type")
    if content_type and not _HTML_TYPE.match(content_type):
        raise _NoPageError("not HTML")
    body = block[len(head) - entry.content_length :]  # which no longer counts the headers
    stated = http.get("Content-Length", "")
    is_short = "Transfer-Encoding" not in http and stated.isdecimal() and len(body) < float(stated)
    if is_short or "WARC-Truncated" in entry.headers:
        raise _NoPageError("truncated")
    codings = f"{http.get('Content-Encoding', '')},{http.get('Transfer-Encoding', '')}"
    for coding in reversed(codings.lower().split(",")[-_MOST_CODINGS:]):
        body = _decoded(body, coding.strip()) if body and coding else body
        if len(body) > LARGEST_PAGE:
            raise _NoPageError("too large")
    if not body or body.isspace():
        raise _NoPageError("empty")
    if body.startswith((b"%PDF-", b"\x1f\x8b")) or not (content_type or _HTML_START.match(body)):
        raise _NoPageError("not HTML")
    return content_type, body


def _decoded(body: bytes, coding: str) -> bytes:
    """Up to just past the limit. fastwarc's own decoding would take a cut gzip body for a whole one."""
    from fastwarc.stream_io import BrotliReader, ChunkedReader

    match coding:
        case "chunked":
            return ChunkedReader(io.BytesIO(body)).read()
        case "gzip" | "x-gzip":
            return gzip.GzipFile(fileobj=io.BytesIO(body)).read(LARGEST_PAGE + 1)
        case "deflate":  # with zlib's header or, from some servers, without
            inflater = zlib.decompressobj(15 if body[0] & 15 == 8 else -15)
            plain = inflater.decompress(body, LARGEST_PAGE + 1)
            if len(plain) <= LARGEST_PAGE and not inflater.eof:
                raise EOFError
            return plain
        case "br":
            return BrotliReader(io.BytesIO(body)).read(LARGEST_PAGE + 1)
        case "zstd":
            return open_zstd(io.BytesIO(body)).read(LARGEST_PAGE + 1)
        case "compress" | "x-compress" | "dcb" | "dcz" | "sdch":
            raise _NoPageError("unknown compression")
    return body  # as browsers do with "identity", "none" or "utf-8"
