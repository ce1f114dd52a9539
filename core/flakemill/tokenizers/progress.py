"""Progress lines for training that takes long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Report = Callable[[int], None]

QUIET_SECONDS = 2.0
# Whole lines read well in a terminal and in a build log alike. They come ever more rarely, up to this gap.
LONGEST_GAP_SECONDS = 30.0


@contextmanager
def training_progress(limit: int) -> Iterator[tuple[Report, Report]]:
    """Give callbacks for the characters read and the merges made so far. A short run prints nothing."""
    start = time.monotonic()
    due = QUIET_SECONDS
    shown = False

    def report(message: str, *, now: bool = False) -> None:
        nonlocal due, shown
        elapsed = time.monotonic() - start
        if now or elapsed >= due:
            due, shown = elapsed + min(max(elapsed / 4, QUIET_SECONDS), LONGEST_GAP_SECONDS), True
            print(f"training the tokenizer: {message} ({elapsed:.0f} s)", file=sys.stderr, flush=True)

    yield (
        lambda characters: report(f"{characters / 1e6:,.1f} million characters read"),
        lambda merges: report(f"{merges:,} of {limit:,} merges"),
    )
    if shown:
        report("done", now=True)
