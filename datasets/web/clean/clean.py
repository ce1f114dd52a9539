"""Keeps one shard's English documents of good quality, without their personal data."""

import os

from flakemill import keep_language, keep_quality, read_records, redact, write_records

documents = keep_language(read_records(os.environ["dataset"]), ["en"])
documents = keep_quality(documents, "fineweb")
write_records("clean.jsonl", redact(documents))
