"""tokenizer.json and the configuration beside it."""
