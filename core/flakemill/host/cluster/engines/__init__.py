"""The engines, each of which runs `worker.perform` for a graph of orders."""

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
    try:
        adapter = import_module(f"{__name__}.{cluster.engine}")
    except ImportError as error:
        raise MissingPackageError(
            f"--on: {error}. Run `pip install 'flakemill[{cluster.engine}]'`."
        ) from None
    # So that a closed terminal, or `kill`, cancels the work as Ctrl-C does. Under nohup it goes on.
    endings = [it for it in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(it) == signal.SIG_DFL]
    for ending in endings:
        signal.signal(ending, signal.default_int_handler)
    try:
        with adapter.started(cluster) as engine:
            yield engine
    finally:
        for ending in endings:
            signal.signal(ending, signal.SIG_DFL)
