"""What curation's compiled loops compute, in plain Python. Tests and the fuzzer hold the two equal."""
