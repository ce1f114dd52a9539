"""WARC and WET files. The pages are model-written."""

import gzip
import zlib

import pytest
import zstandard

from flakemill import read_records
from flakemill.errors import FormatError
from flakemill.formats import warc

pytest.importorskip("fastwarc")
import brotli

PAGE = "<html><p>Le café du moulin était très bon.</p>" + "<p>More.</p>" * 40
BODY = PAGE.encode()
HTML = "Content-Type: text/html"


def entry(block, kind="response", *more):
    content_type = "text/plain" if kind == "conversion" else "application/http; msgtype=response"
    headers = [
        "WARC/1.0",
        f"WARC-Type: {kind}",
        "WARC-Record-ID: <urn:uuid:1>",
        "WARC-Target-URI: <http://mill.example/a>",
        "WARC-Date: 2024-01-02T03:04:05Z",
        f"Content-Type: {content_type}",
        *more,
        f"Content-Length: {len(block)}",
    ]
    return "\r\n".join([*headers, "", ""]).encode() + block + b"\r\n\r\n"


def http(body, *headers, status="200 OK", end="\r\n"):
    return end.join([f"HTTP/1.1 {status}", *headers, "", ""]).encode() + body


def coded(coding, body):
    return entry(http(body, HTML, f"Content-Encoding: {coding}"))


def chunked(body):
    return b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (body[:9], body[9:], b""))


GOOD = entry(http(BODY, HTML))
PAGES = {
    "plain": GOOD,
    "gzip": coded("gzip", gzip.compress(BODY)),
    "deflate": coded("deflate", zlib.compress(BODY)),
    "bare deflate": coded("deflate", zlib.compress(BODY)[2:-4]),
    "brotli": coded("br", brotli.compress(BODY)),
    "zstd": coded("zstd", zstandard.compress(BODY)),
    "no coding": coded("UTF-8", BODY),
    "chunked": entry(
        http(chunked(gzip.compress(BODY)), HTML, "transfer-encoding: chunked", "content-encoding: gzip")
    ),
    "line feeds": entry(http(BODY, HTML, end="\n")),
    "no type": entry(http(BODY)),
    "charset": entry(http(PAGE.encode("cp1252"), f'{HTML}; charset="latin1"')),
    "mark": entry(http(PAGE.encode("utf-16"), f"{HTML}; charset=latin1")),
    "guessed": entry(http(PAGE.encode("cp1252"), HTML)),
}
OTHERS = [
    ("status 404", entry(http(BODY, HTML, status="404 Not Found"))),
    ("status 206", entry(http(BODY, HTML, status="206 Partial"))),
    ("not HTML", entry(http(b"\x89PNG", "Content-Type: image/png"))),
    ("not HTML", entry(http(b"%PDF-1.4", HTML))),
    ("not HTTP", entry(b"mill.example. 60 IN A 192.0.2.1")),
    ("revisit", entry(http(b"", HTML), "revisit")),
    ("empty", entry(http(b"", HTML))),
    ("truncated", entry(http(BODY, HTML, "Content-Length: 9999"))),
    ("truncated", entry(http(BODY, HTML), "response", "WARC-Truncated: length")),
    ("damaged", coded("gzip", BODY)),
    ("damaged", coded("gzip", gzip.compress(BODY)[:-12])),
    ("damaged", coded("deflate", zlib.compress(BODY)[:-12])),
    ("damaged", coded("br", brotli.compress(BODY)[:-3])),
    ("damaged", coded("zstd", zstandard.compress(BODY)[:-3])),
    ("damaged", entry(http(chunked(BODY)[:-20], HTML, "Transfer-Encoding: chunked"))),
    ("too large", entry(http(BODY * 9, HTML))),
    ("too large", coded("gzip", gzip.compress(BODY * 9))),
    ("too large", coded("br", brotli.compress(BODY * 9))),
    ("too large", coded("zstd", zstandard.compress(BODY * 9))),
]
PACKINGS = {
    "a.warc": b"".join,
    "a.warc.gz": lambda entries: b"".join(map(gzip.compress, entries)),
    "whole.warc.gz": lambda entries: gzip.compress(b"".join(entries)),
    "twice.warc.gz": lambda entries: gzip.compress(gzip.compress(b"".join(entries))),
    "a.warc.zst": lambda entries: b"".join(map(zstandard.compress, entries)),
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.warc", **options):
        (tmp_path / name).write_bytes(content)
        return read_records(tmp_path / name, **options)

    return read


@pytest.mark.parametrize("name", PACKINGS)
def test_every_way_of_sending_a_page(read, name):
    content = PACKINGS[name]([entry(b"GET /", "request"), *PAGES.values(), entry(b"a: b", "metadata")])
    page = {
        "id": "<urn:uuid:1>",
        "url": "http://mill.example/a",
        "date": "2024-01-02T03:04:05Z",
        "html": PAGE,
    }
    assert dict(zip(PAGES, read(content, name), strict=False)) == dict.fromkeys(PAGES, page)
    assert [len(list(read(content, name, shard=(part, 2)))) for part in (0, 1)] == [7, 6]


def test_a_long_page_is_whole_and_endless_headers_are_no_page(read):
    records = read(entry(http(BODY * 400, HTML)) + entry(http(BODY, HTML, "X: " + "x" * 70_000)))
    assert [it["html"] for it in records] == [PAGE * 400]
    assert records.counts["dropped"] == {"damaged": 1}


def test_a_meta_tag_names_the_encoding(read):
    page = '<meta charset="koi8-r"><p>да'
    assert [it["html"] for it in read(entry(http(page.encode("koi8-r"), HTML)))] == [page]


@pytest.mark.parametrize(("reason", "other"), OTHERS, ids=[reason for reason, _ in OTHERS])
def test_what_is_no_page_is_counted(read, monkeypatch, reason, other):
    monkeypatch.setattr(warc, "LARGEST_PAGE", 4000)
    records = read(other + GOOD)
    assert [it["html"] for it in records] == [PAGE]
    assert records.counts["dropped"] == {reason: 1}


@pytest.mark.parametrize("name", PACKINGS)
def test_a_file_that_is_cut_anywhere_is_an_error(read, name):
    small = entry(http(b"<p>a", HTML))
    first, whole = len(PACKINGS[name]([small])), PACKINGS[name]([small, small])
    for size in range(first + 1, len(whole) - 4 * (name == "a.warc")):
        with pytest.raises(FormatError, match=r"damaged or cut.*offset \d+|incomplete"):
            list(read(whole[:size], name, on_error="skip"))


def test_damage_is_named_by_its_offset(read):
    member = gzip.compress(GOOD)
    with pytest.raises(FormatError, match=f"offset {len(member)}"):
        list(read(member * 2 + member[:30] + bytes(40) + member[70:] + member, "a.warc.gz"))


def test_wet_has_text_and_is_not_read_along_with_its_warc(read, tmp_path):
    assert [it["text"] for it in read(entry("Café.".encode(), "conversion"), "a.warc.wet")] == ["Café."]
    read(GOOD, "b.warc")
    with pytest.raises(FormatError, match="different kinds"):
        read_records(tmp_path)


def test_common_crawls_own_files(shared_data):
    [page], [text] = (read_records(shared_data / f"web/whirlwind.warc{it}.gz") for it in ("", ".wet"))
    assert page["url"] == text["url"] == "https://an.wikipedia.org/wiki/Escopete"
    assert len(page["html"].encode()) == 72848
    assert len(text["text"].encode()) == 4456
