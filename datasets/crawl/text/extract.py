"""Keeps the main text of one WARC file's pages, if it is good English from a site that is not blocked."""

import os
from pathlib import Path

from flakemill import extract_text, keep_language, keep_quality, keep_url, read_records, write_records

pages = keep_url(read_records(os.environ["dataset"]), Path("inputs/crawl-blocked").glob("[!.]*"))
english = keep_language(extract_text(pages), ["en"])
write_records("pages.jsonl", keep_quality(english, "fineweb"))
