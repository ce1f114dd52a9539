"""The command line: arguments and printing. The work is done in `host`."""

import gc

# Imports make many objects and no garbage, and most of a short command is imports.
gc.set_threshold(100_000)
