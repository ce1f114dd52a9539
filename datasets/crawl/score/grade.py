"""Gives each page of one shard the model's score."""

import os

from flakemill import read_records, score, write_records

pages = read_records(os.environ["dataset"])
write_records("pages.jsonl", score(pages, "inputs/crawl-model", label=os.environ["LABEL"]))
