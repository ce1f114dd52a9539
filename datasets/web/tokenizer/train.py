"""Trains one tokenizer on the training split of all the shards."""

import os

from flakemill import BPETokenizer, read_records

texts = (document["text"] for document in read_records(os.environ["dataset"], split="train"))
tok = BPETokenizer()
tok.train([texts], vocab_size=int(os.environ["VOCAB_SIZE"]), min_freq=2)
tok.save("tokenizer.json")
