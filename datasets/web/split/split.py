"""Drops one shard's documents that quote SNLI's test split, and sets some aside for validation."""

import os

from flakemill import decontaminate, read_records, split, write_records

for part in "train", "validation":
    pairs = read_records("inputs/snli-test", split="test")
    documents = read_records(os.environ["dataset"])
    documents = decontaminate(documents, pairs, against_key=["premise", "hypothesis"], min_words=6)
    named = split(documents, {"train": 0.99, "validation": 0.01}, "text", seed=0)
    write_records(f"{part}.jsonl", (document for name, document in named if name == part))
