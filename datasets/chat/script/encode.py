"""Writes the conversations that fit a row as token files, with a loss mask that covers the answers."""

import json
import os
from pathlib import Path

from flakemill import PackedDataset, Tokenizer, TokenWriter, keep, read_records

SEQ_LEN = int(os.environ["SEQ_LEN"])
tok = Tokenizer("inputs/smollm2-tokenizer")


def fits(conversation):
    return len(tok.apply_chat_template(conversation["messages"], tokenize=True)) <= SEQ_LEN


with TokenWriter("tokens", tok) as writer:
    for conversation in keep(read_records(os.environ["dataset"], with_ids=True), fits, "too long"):
        chat = tok.apply_chat_template(conversation["messages"], return_assistant_tokens_mask=True)
        writer.add_ids(chat["input_ids"], mask=chat["assistant_masks"], document_id=conversation["id"])
tok.save("tokenizer.json")

# Rows are packed when they are loaded. This notes what a training will get from PackedDataset.
rows = PackedDataset("tokens", SEQ_LEN)
Path("packing.json").write_text(json.dumps({"seq_len": SEQ_LEN, "rows": len(rows), **rows.counts}) + "\n")
