"""Slurm: a Dask scheduler in this process, whose workers are jobs."""

import logging
import secrets
import shlex
import shutil
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
from dask_jobqueue import SLURMCluster
from distributed import Client

from flakemill._files import cache_folder
from flakemill.errors import BuildError
from flakemill.host import output
from flakemill.host.cluster.on_dask import Dask
from flakemill.host.cluster.settings import Cluster

_PATIENCE_SECONDS = 15
_DASK = {
    "distributed.scheduler.http.routes": [],
    "distributed.scheduler.allowed-failures": 10,  # a task may be pre-empted many times
    "distributed.deploy.lost-worker-timeout": "2s",
}


class Slurm(Dask):
    def __init__(self, client: Any, cluster: Cluster, logs: Path) -> None:
        super().__init__(client)
        self._cluster, self._logs, self._last_check, self._was_empty = cluster, logs, time.monotonic(), False

    def has_gpus(self) -> bool:
        return bool(self._cluster.gpus)

    def running(self) -> set[int]:
        self.client.cluster.scale(self._cluster.workers)  # which replaces the jobs that have ended
        if not (running := super().running()) and time.monotonic() > self._last_check + _PATIENCE_SECONDS:
            queue = _slurm("squeue", "--noheader", "--name", self._logs.name)
            is_empty = queue.returncode == 0 and not queue.stdout
            if is_empty and self._was_empty:
                logs = sorted(self._logs.glob("*.err"), key=lambda log: log.stat().st_mtime)
                end = logs[-1].read_text(errors="replace")[-2000:] if logs else "There is no log."
                raise BuildError(
                    f"The Slurm jobs ended before they reached this machine. Nodes must see {sys.executable} "
                    f"and {self._logs}, and may need `interface` in [clusters.NAME].\n{end}"
                )
            self._last_check, self._was_empty = time.monotonic(), is_empty
        return running


def _slurm(*command: str, text: str = "") -> "subprocess.CompletedProcess[str]":
    return subprocess.run(command, input=text, capture_output=True, text=True, errors="replace")


def _scheduler(cluster: Cluster, folder: Path) -> Any:
    return SLURMCluster(
        job_name=folder.name,
        queue=cluster.partition,
        account=cluster.account,
        walltime=cluster.time,
        job_directives_skip=[] if cluster.time else ["#SBATCH -t"],
        job_extra_directives=[f"--gres=gpu:{cluster.gpus}"] * bool(cluster.gpus) + cluster.sbatch,
        job_cpu=cluster.cores,
        job_mem=cluster.memory.removesuffix("B"),
        cores=1,  # Dask's own share: one task at a time, in a process that holds no data
        memory="1TB",
        nanny=False,
        python=shlex.quote(sys.executable),
        interface=cluster.interface,
        log_directory=str(folder),
        # Only those who can read the certificates in this folder get in, and no page is served to others.
        security=True,
        shared_temp_directory=str(folder),
        scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        + ["--resources", "GPU=1"] * bool(cluster.gpus),
        silence_logs=logging.CRITICAL,
    )


@contextmanager
def started(cluster: Cluster) -> Iterator[Slurm]:
    if not shutil.which("sbatch"):
        raise BuildError("--on: there is no `sbatch` here. Run this where you submit Slurm jobs.")
    folder = cache_folder() / "slurm" / f"flakemill-{secrets.token_hex(4)}"
    folder.mkdir(mode=0o700, parents=True)
    # Dask warns on a network with no way out, where it then rightly takes the host's name.
    warnings.filterwarnings("ignore", "Couldn't detect a suitable IP address")
    with (
        dask.config.set(_DASK),
        _scheduler(cluster, folder) as jobs,
        Client(jobs, set_as_default=False) as client,
    ):
        if (trial := _slurm("sbatch", "--test-only", text=jobs.job_script())).returncode:
            raise BuildError(
                f"Slurm refuses the workers' jobs. Check [clusters.NAME].\n{trial.stderr.strip()}"
            )
        output.note(f"Asking Slurm for {cluster.workers} × {cluster.cores} cores. Their logs go to {folder}.")
        jobs.scale(cluster.workers)
        yield Slurm(client, cluster, folder)
