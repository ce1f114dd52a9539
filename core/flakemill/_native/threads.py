"""Runs a function that releases the GIL on several threads."""

import threading
from collections.abc import Callable


def run_threads(work: Callable[[int], object], count: int, stop: Callable[[], object]) -> None:
    """Call `work(0)` here and `work(1)` to `work(count - 1)` on new threads; return when all have ended.

    The calls must share one queue of work, since a thread that the system refuses is left out. After an
    error or Ctrl-C, `stop()` has to make the other calls return soon. No pool is kept, so `fork` is safe.
    """
    errors: list[BaseException] = []
    abandoned = False

    def guarded(index: int) -> None:
        try:
            if not abandoned:  # Ctrl-C may have come while this thread was starting
                work(index)
        except BaseException as error:
            errors.append(error)
            stop()

    threads = []
    try:
        for index in range(1, count):
            thread = threading.Thread(target=guarded, args=(index,), name=f"flakemill-{index}")
            threads.append(thread)
            try:
                thread.start()
            except RuntimeError:
                threads.pop()
                break
        work(0)
        for thread in threads:
            thread.join()
    except BaseException:
        abandoned = True
        stop()
        for thread in threads:
            if thread.is_alive():
                thread.join()
        raise
    if errors:
        raise errors[0]
