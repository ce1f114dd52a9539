"""Writes one shard's documents as token files."""

import os

from flakemill import Tokenizer, TokenWriter, read_records

with TokenWriter("tokens", Tokenizer("inputs/pretrain-tokenizer")) as writer:
    writer.add_records(read_records(os.environ["dataset"]))
