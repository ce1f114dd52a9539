"""Works ahead on threads, and delivers in order. NumPy, the tokenizer and file reads release the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import repeat
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")


def mapped_ahead(work: Callable[[T], U], jobs: Iterable[T], threads: int, ahead: int) -> Iterator[U]:
    """`map`, with up to `ahead` results in the making. An error is raised where its result was due."""
    pool = ThreadPoolExecutor(threads, "flakemill-loader")
    waiting: deque[Future[U]] = deque()
    try:
        for job in jobs:
            waiting.append(pool.submit(work, job))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        # No waiting: the garbage collector may close an abandoned pass on one of the pool's own threads.
        pool.shutdown(wait=False, cancel_futures=True)


def read_ahead(items: Iterator[T], ahead: int) -> Iterator[T]:
    """`items`, none of which is None, advanced by one other thread."""
    for item in mapped_ahead(lambda source: next(source, None), repeat(items), 1, ahead):
        if item is None:
            return
        yield item
