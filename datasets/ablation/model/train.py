"""A bigram model. Its score is in bits for each byte, which compares fairly across tokenizers."""

import json
from pathlib import Path

import numpy as np

from flakemill import Tokenizer, open_result

tok = Tokenizer("inputs/ablation-tokens")
start = tok.vocab_size


def bigrams(ids):
    return np.append(start, ids[:-1]).astype(int), np.asarray(ids, int)


counts = np.full((tok.vocab_size + 1, tok.vocab_size), 0.01)
for ids in open_result("inputs/ablation-tokens").tokens():
    np.add.at(counts, bigrams(ids), 1)
bits = -np.log2(counts / counts.sum(axis=1, keepdims=True))

texts = [it["text"] for it in open_result("inputs/ablation-splits").records("validation")]
total = sum(bits[bigrams(ids)].sum() for ids in tok.encode_batch(texts))
score = total / sum(len(text.encode()) for text in texts)
Path("metrics.json").write_text(json.dumps({"bits_per_byte": round(score, 4)}))
