"""Handing orders to an engine, and waiting for what comes of them."""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from flakemill.errors import BuildError
from flakemill.host import output
from flakemill.host.cluster.cache import Cache
from flakemill.host.cluster.engines import Engine
from flakemill.host.cluster.progress import Progress
from flakemill.host.cluster.settings import Cluster
from flakemill.host.cluster.worker import Order, Outcome

_MOST_ARGUMENTS = 1000
_MOST_SHOWN = 5  # with their logs
_POLL_SECONDS = 1


class Dispatch:
    def __init__(self, engine: Engine, cluster: Cluster, cache: Cache) -> None:
        self.engine, self.cache, self._setup = engine, cache, (cluster.scratch or "", str(cluster.cores))
        self._handles: list[Any] = []
        self._waiting: set[int] = set()
        self._ended: SimpleQueue[tuple[int, Any]] = SimpleQueue()

    def order(
        self, label: str, function: Callable[..., Any], argument: object, keep: Sequence[str] | None = None
    ) -> Order:
        """For `Workshop.run`, on a worker."""
        return Order(label, self._setup, (self.cache.folder.text, self.cache.keys, function, argument, keep))

    def submit(self, kind: str, order: Order | None, after: Sequence[int] = (), *, gpu: bool = False) -> int:
        """The order's number, by which later ones can be put `after` it."""
        if len(after) > _MOST_ARGUMENTS:
            starts = range(0, len(after), _MOST_ARGUMENTS)
            after = [self.submit("join", None, after[start : start + _MOST_ARGUMENTS]) for start in starts]
        number = len(self._handles)
        handle = self.engine.submit(number, kind, order, [self._handles[it] for it in after], gpu)
        self.engine.future(handle).add_done_callback(partial(self._note_end, number))
        self._handles.append(handle)
        self._waiting.add(number)
        return number

    def _note_end(self, number: int, future: Any) -> None:
        self._ended.put((number, future))

    def wait(self, progress: Progress | None = None) -> dict[int, Any]:
        """The orders' values. If some fail, it raises once all that do not need them have run."""
        progress = progress or Progress([], {})
        values, errors, next_poll = {}, dict[str, None](), 0.0
        while self._waiting:
            if time.monotonic() > next_poll:
                progress.show(self.engine.running())
                next_poll = time.monotonic() + _POLL_SECONDS
            with suppress(Empty):
                number, future = self._ended.get(timeout=_POLL_SECONDS)
                values[number], error = _outcome(future)
                error = "" if error in errors else error  # an engine hands an error on to the orders after it
                if error:
                    errors[error] = None
                    output.error(error if len(errors) <= _MOST_SHOWN else re.sub(r"\n  .*", "", error))
                self._waiting.remove(number)
                progress.end(number, error)
        progress.show((), is_last=True)
        if errors:
            raise BuildError(
                f"{len(errors):,} of the tasks failed, as shown above. What the others made is in the cache, "
                "and the same command goes on from there."
            )
        return values


def _outcome(future: Any) -> Outcome:
    try:
        outcome: Outcome = future.result()
    except Exception as error:  # after the last try, or from the engine itself
        cause = getattr(error, "cause", error)  # Ray wraps it
        return Outcome(
            error=str(cause) if isinstance(cause, BuildError) else f"{type(cause).__name__}: {cause}"
        )
    return outcome
