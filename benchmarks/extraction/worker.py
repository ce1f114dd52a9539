"""Times one extractor in its own environment: `worker.py LIBRARY PAGES.jsonl.xz`."""

import json
import lzma
import sys
import time


def flakemill(pages: list[str]) -> list[str]:
    from flakemill import extract_text

    records = extract_text({"number": number, "html": html} for number, html in enumerate(pages))
    texts = {record["number"]: record["text"] for record in records}
    return [texts.get(number, "") for number in range(len(pages))]


def trafilatura(pages: list[str]) -> list[str]:
    from trafilatura import extract
    from trafilatura.meta import reset_caches

    reset_caches()  # or it takes a second round's paragraphs for duplicates
    return [
        extract(html, include_comments=False, favor_precision=True, deduplicate=True) or "" for html in pages
    ]


def lexbor(pages: list[str]) -> list[str]:
    """It only builds each tree, through selectolax."""
    from selectolax.lexbor import LexborHTMLParser

    for html in pages:
        LexborHTMLParser(html)
    return []


def main(library: str, path: str) -> None:
    extract = {one.__name__: one for one in (flakemill, trafilatura, lexbor)}[library]
    with lzma.open(path) as lines:
        pages = [json.loads(line)["html"] for line in lines]
    times = []
    for _ in range(3):
        start = time.process_time()
        texts = extract(pages)
        times.append(time.process_time() - start)
    print("\n" + json.dumps({"seconds": min(times), "texts": texts}))


if __name__ == "__main__":
    main(*sys.argv[1:])
