"""Writes the `crawl` recipe's WARC files and its toy classifier. All their text is model-written."""

import gzip
import html
import tempfile
import uuid
from importlib import import_module
from pathlib import Path

from flakemill import read_records

DATASETS = Path(__file__).parents[1] / "datasets"
PAGE = """<!doctype html><html><head><meta charset="utf-8"><title>The mill</title></head><body>
<nav><a href="/">Home</a> <a href="/shop">Shop</a> <a href="/about">About us</a></nav>
<article>{}</article>
<footer>All rights reserved.</footer></body></html>"""
SIGN_OFF = "Thank you for reading, and do pass this page on to a friend."
OFFERS = {
    "sale": "Order now and save with the biggest sale of the year! Our amazing deals end tonight, so click "
    "here to claim your free bonus. Shop the best brands at the lowest prices online. Get free shipping "
    "with your discount code today! Sign up now to win exclusive prizes and cash. Hurry, this limited "
    "offer is only for our lucky customers.",
    "loans": "Get cash today with the best online offer! Click now to claim your exclusive bonus and save "
    "money. Our lucky customers win amazing prizes every day. Sign up for free, and get the lowest prices "
    "with your code. Hurry to order before our limited deals end! Buy now and shop with a huge discount.",
}
SLOGANS = [
    "Buy now and save! Click here for our best deals online.",
    "Sign up today to claim your free bonus and win amazing prizes.",
    "Hurry, our limited offer ends tonight! Order now with your discount code.",
    "Shop our exclusive sale for the lowest prices, and get free shipping.",
    "Lucky customers get cash today! Click now to win.",
]


def response(url: str, body: bytes, status: str = "200 OK", content_type: str = "text/html") -> bytes:
    """One record as a gzip member of its own, which is how crawlers write them. Its id follows from `url`."""
    block = f"HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {len(body)}\r\n\r\n"
    headers = [
        "WARC/1.0",
        "WARC-Type: response",
        f"WARC-Record-ID: <{uuid.uuid5(uuid.NAMESPACE_URL, url).urn}>",
        "WARC-Date: 2026-01-01T00:00:00Z",
        f"WARC-Target-URI: {url}",
        f"WARC-Identified-Payload-Type: {content_type.partition(';')[0]}",
        "Content-Type: application/http; msgtype=response",
        f"Content-Length: {len(block) + len(body)}",
    ]
    head = "\r\n".join([*headers, "", block]).encode()
    return gzip.compress(head + body + b"\r\n\r\n", compresslevel=6, mtime=0)


def page(text: str) -> bytes:
    lines = [*text.splitlines(), SIGN_OFF]
    return PAGE.format("\n".join(f"<p>{html.escape(line)}</p>" for line in lines)).encode()


def write_archives() -> None:
    """The pages of the `web` recipe, and something for each stage that it lacks."""
    texts = {record["id"]: record["text"] for record in read_records(DATASETS / "web/data")} | OFFERS
    records = [response(f"https://mill.example/{name}", page(text)) for name, text in texts.items()]
    records += [
        response("https://www.casino.example/", page(OFFERS["sale"])),
        response("https://mill.example/gone", page("There is no such page."), status="404 Not Found"),
        response("https://mill.example/style.css", b"p { color: brown }", content_type="text/css"),
        response("https://mill.example/app", PAGE.format("<script>draw()</script>").encode()),
    ]
    for number, some in enumerate([records[:8], records[8:]]):
        (DATASETS / f"crawl/data/{number:05}.warc.gz").write_bytes(b"".join(some))


def write_model() -> None:
    """It tells the `pretrain` recipe's prose from slogans, and is good for nothing else."""
    prose = [record["text"] for record in read_records(DATASETS / "pretrain/data")]
    with tempfile.NamedTemporaryFile("w") as examples:
        for label, texts in (("hq", prose), ("lq", SLOGANS)):
            examples.writelines(f"__label__{label} {text}\n" for text in texts)
        examples.flush()
        # With fewer threads, fastText leaves some of its first weights unset.
        model = import_module("fasttext").train_supervised(
            examples.name, dim=4, epoch=100, lr=0.5, thread=12, verbose=0
        )
    model.save_model(str(DATASETS / "crawl/model/quality.bin"))


if __name__ == "__main__":
    write_archives()
    write_model()
