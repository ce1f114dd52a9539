"""Writes each split of one shard as token files."""

import os

from flakemill import Tokenizer, TokenWriter, read_records

tok = Tokenizer("inputs/web-tokenizer")
for part in "train", "validation":
    with TokenWriter(part, tok) as writer:
        writer.add_records(read_records(os.environ["dataset"], split=part))
