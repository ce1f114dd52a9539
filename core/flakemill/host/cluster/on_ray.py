"""A Ray cluster, through its client's port or from one of its nodes."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import ray

from flakemill.errors import BuildError
from flakemill.host.cluster.engines import RETRIES
from flakemill.host.cluster.settings import Cluster
from flakemill.host.cluster.worker import Order, Outcome, perform


class _Started:
    """Ray tells which tasks run only through its dashboard, so each says so itself."""

    def __init__(self) -> None:
        self._numbers: set[int] = set()

    def add(self, number: int) -> None:
        self._numbers.add(number)

    def take(self) -> set[int]:
        numbers, self._numbers = self._numbers, set()
        return numbers


def _perform(started: Any, number: int, order: Order | None, *earlier: Outcome) -> Outcome:
    started.add.remote(number)
    return perform(order, *earlier)


class Ray:
    def __init__(self, cores: int) -> None:
        self._task = ray.remote(num_cpus=cores, max_retries=RETRIES, retry_exceptions=True)(_perform)
        self._gpu_task = self._task.options(num_cpus=cores, num_gpus=1)
        self._started = ray.remote(num_cpus=0, max_restarts=-1)(_Started).remote()
        self._numbers: set[int] = set()
        self._question = self._started.take.remote()

    def submit(self, number: int, kind: str, order: Order | None, after: Sequence[Any], gpu: bool) -> Any:
        return (self._gpu_task if gpu else self._task).remote(self._started, number, order, *after)

    def future(self, handle: Any) -> Any:
        return handle.future()

    def running(self) -> set[int]:
        if ray.wait([self._question], timeout=0)[0]:
            with suppress(ray.exceptions.RayError):  # its node was lost
                self._numbers |= ray.get(self._question)
            self._question = self._started.take.remote()
        return self._numbers

    def has_gpus(self) -> bool:
        return bool(ray.cluster_resources().get("GPU"))


@contextmanager
def started(cluster: Cluster) -> Iterator[Ray]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        ray.init(
            "auto" if cluster.on == "ray" else cluster.on, logging_level=logging.ERROR, log_to_driver=False
        )
    except (OSError, RuntimeError, ValueError) as error:
        raise BuildError(f"--on: no Ray cluster answers at {cluster.on}: {error}") from None
    else:
        yield Ray(cluster.cores)
    finally:
        ray.shutdown()
