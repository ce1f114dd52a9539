"""Writes one shard's pages as token files, with their ids."""

import os

from flakemill import Tokenizer, TokenWriter, read_records

with TokenWriter("tokens", Tokenizer("inputs/smollm2-tokenizer")) as writer:
    writer.add_records(read_records(os.environ["dataset"]))
