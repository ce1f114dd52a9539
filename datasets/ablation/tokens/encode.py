"""Trains a tokenizer on what one entry kept, and encodes that."""

import os

from flakemill import BPETokenizer, TokenWriter, read_records

tok = BPETokenizer()
tok.train([(it["text"] for it in read_records(os.environ["dataset"]))], vocab_size=400)
tok.save("tokenizer.json")
with TokenWriter("train", tok) as writer:
    writer.add_records(read_records(os.environ["dataset"]))
