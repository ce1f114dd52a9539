"""A Dask scheduler. A worker with a GPU declares the resource `GPU`."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from distributed import Client

from flakemill.errors import BuildError
from flakemill.host.cluster.engines import RETRIES
from flakemill.host.cluster.settings import Cluster
from flakemill.host.cluster.worker import Order, perform


class Dask:
    def __init__(self, client: Any) -> None:
        self.client, self._build = client, secrets.token_hex(4)

    def submit(self, number: int, kind: str, order: Order | None, after: Sequence[Any], gpu: bool) -> Any:
        key, resources = (f"{kind}-{self._build}", number), {"GPU": 1} if gpu else None
        return self.client.submit(perform, order, *after, key=key, retries=RETRIES, resources=resources)

    def future(self, handle: Any) -> Any:
        return handle

    def running(self) -> set[int]:
        keys = self.client.run_on_scheduler(
            lambda dask_scheduler: [
                task.key for it in dask_scheduler.workers.values() for task in it.executing
            ]
        )
        return {key[1] for key in keys if str(key[0]).endswith(self._build)}

    def has_gpus(self) -> bool:
        return (
            self.client.run_on_scheduler(lambda dask_scheduler: bool(dask_scheduler.resources.get("GPU")))
            is True
        )


@contextmanager
def started(cluster: Cluster) -> Iterator[Dask]:
    try:
        client = Client(cluster.on, set_as_default=False)
    except (OSError, TypeError, ValueError) as error:
        raise BuildError(f"--on: no Dask scheduler answers at {cluster.on}: {error}") from None
    with client:
        yield Dask(client)
