"""What an engine does: it runs `worker.perform` for a graph of orders. Each has a file on_NAME.py."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any, Protocol

from flakemill.errors import MissingPackageError
from flakemill.host.cluster.settings import Cluster
from flakemill.host.cluster.worker import Order

RETRIES = 3


class Engine(Protocol):
    def submit(self, number: int, kind: str, order: Order | None, after: Sequence[Any], gpu: bool) -> Any:
        """A handle, to name in `after`. Orders of one `kind` take about as long as each other."""

    def future(self, handle: Any) -> Any:
        """Something with `add_done_callback` and `result`."""

    def running(self) -> set[int]:
        """The numbers of orders that have started. It raises if none ever will."""

    def has_gpus(self) -> bool: ...


@contextmanager
def started(cluster: Cluster) -> Iterator[Engine]:
    # Noted first, as importing dask-jobqueue makes Ctrl-C exit with status 0.
    handlers = {it: signal.getsignal(it) for it in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    try:
        adapter = import_module(f"{__package__}.on_{cluster.engine}")
    except ImportError as error:
        raise MissingPackageError(
            f"--on: {error}. Run `pip install 'flakemill[{cluster.engine}]'`."
        ) from None
    try:
        # A closed terminal or `kill` cancels the work as Ctrl-C does, unless it is ignored, as under nohup.
        for ending, handler in handlers.items():
            signal.signal(ending, handler if handler == signal.SIG_IGN else signal.default_int_handler)
        with adapter.started(cluster) as engine:
            yield engine
    finally:
        for ending, handler in handlers.items():
            signal.signal(ending, handler)
