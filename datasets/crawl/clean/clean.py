"""Drops one shard's pages that quote a test."""

import os

from flakemill import decontaminate, read_records, write_records

pages = read_records(os.environ["dataset"])
write_records("pages.jsonl", decontaminate(pages, read_records("inputs/crawl-tests", split="all")))
