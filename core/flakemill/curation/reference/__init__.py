"""What the compiled loops compute, in plain and slow Python. Tests and the fuzzer hold the two equal."""
