"""Drops the training sentences that are shorter than this entry's threshold."""

import json
import os
from pathlib import Path

from flakemill import keep, read_records, write_records

shortest = json.loads(Path("config.json").read_text())["shortest"]
sentences = read_records(os.environ["dataset"], split="train")
write_records("train.jsonl", keep(sentences, lambda it: len(it["text"]) >= shortest, "too short"))
