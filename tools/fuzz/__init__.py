"""A seeded fuzzer for the splitter, the encoder, the trainer, curation, and our parsers of files and pickles.

python -m tools.fuzz [--seconds 60] [--seed 0] [TARGET ...]

A case is a function of its target, the seed and its number, so `--case NUMBER TARGET` repeats one. After
a crash, build/last-fuzz-case names it. Run this through tools.sanitize to catch bad memory accesses too.
"""
