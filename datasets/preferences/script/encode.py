"""Writes preference pairs as two sets of token files. The documents of the two are in step."""

import os

from flakemill import Tokenizer, TokenWriter, keep, read_records

SEQ_LEN = int(os.environ["SEQ_LEN"])
tok = Tokenizer("inputs/smollm2-tokenizer")


def encoded(pair, side):
    """The two sides differ in their last answer, so only that is scored."""
    prompt = pair.get("prompt")
    # Where the prompt is not a list of messages, each side holds the whole conversation.
    messages = (prompt if isinstance(prompt, list) else []) + pair[side]
    return tok.apply_chat_template(messages, return_assistant_tokens_mask=True, train_on="last")


def fits(pair):
    return all(len(encoded(pair, side)["input_ids"]) <= SEQ_LEN for side in ("chosen", "rejected"))


pairs = read_records(os.environ["dataset"], with_ids=True)
pairs = keep(pairs, lambda pair: pair["chosen"] != pair["rejected"], "same answers")
with TokenWriter("chosen", tok) as chosen, TokenWriter("rejected", tok) as rejected:
    for pair in keep(pairs, fits, "too long"):
        for side, writer in (("chosen", chosen), ("rejected", rejected)):
            chat = encoded(pair, side)
            writer.add_ids(chat["input_ids"], mask=chat["assistant_masks"], document_id=pair["id"])
tok.save("tokenizer.json")
