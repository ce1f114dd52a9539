"""Sets a fifth of the sentences aside before any filter, so that every entry is scored on the same ones."""

import os

from flakemill import read_records, split, write_records

pairs = read_records(os.environ["dataset"])
sentences = ({"text": pair["hypothesis"], "premise": pair["premise"]} for pair in pairs)
write_records("{split}.jsonl", split(sentences, {"train": 0.8, "validation": 0.2}, "premise", seed=0))
