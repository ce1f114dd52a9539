"""A builder's own lines in the build log. The command line recognises them by their prefix."""

import gc
import os
import sys
from collections.abc import Callable

from flakemill.errors import FlakemillError

PREFIX = "flakemill: "


def say(message: str) -> None:
    print(PREFIX + message, file=sys.stderr, flush=True)


def run_main(main: Callable[[], None]) -> None:
    """Run a builder. An error that the user can mend ends it with a message, not a traceback."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # or NumPy would spin a thread on each core
    # Looking for garbage while PyArrow loads, and again at the end, would take a third of a small task.
    gc.set_threshold(20_000)
    try:
        main()
    except (FlakemillError, OSError) as error:
        say(f"error: {error}")
        sys.exit(1)
    gc.freeze()
