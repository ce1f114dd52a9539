"""Real Slurm, Dask and Ray, in a network and a process table that nothing outside can reach."""

import hashlib
import os
import secrets
import shutil
import subprocess
import sys
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path

import pytest

from flakemill.host.cluster.engines import RETRIES
from flakemill.host.cluster.worker import perform
from support.machines import run, wait_for

PATIENCE = 180
DASK, RAY = "tcp://127.0.0.1:8786", "ray://10.99.0.1:10001"
_UNSHARE = ["unshare", "--net", "--pid", "--uts", "--fork", "--kill-child", "--mount-proc"]
# Slurm resolves no name unless some address is not loopback. The first process reaps what is orphaned.
_FIRST = "hostname localhost && ip link set lo up && ip address add 10.99.0.1/32 dev lo && echo up && cat; :"

# Ray's own limits are too short for a busy machine.
_RAY_SECONDS = ["RAY_CLIENT_SERVER_CHECK_CHANNEL_TIMEOUT_S", "RAY_worker_register_timeout_seconds"]
_RAY_MILLISECONDS = ["RAY_agent_register_timeout_ms", "RAY_health_check_timeout_ms"]


class Namespace:
    def __init__(self, first, folder, env):
        # The engines start dozens of Pythons, which must not each compile them anew.
        self.folder, self.env, self._started = folder, env | {"PYTHONDONTWRITEBYTECODE": ""}, []
        self._enter = ["nsenter", f"--target={first}", "--net", "--pid", "--uts", "--mount"]

    def command(self, *words, cwd="/"):
        return [*self._enter, f"--wdns={cwd}", *map(str, words)]

    def run(self, *words):
        return run(*self.command(*words), env=os.environ | self.env)

    def start(self, *words):
        with (self.folder / f"process-{len(self._started)}.log").open("w") as log:
            options = {
                "env": os.environ | self.env,
                "stdin": subprocess.DEVNULL,
                "stdout": log,
                "stderr": log,
            }
            self._started.append(subprocess.Popen(self.command(*words), **options))
        return self._started[-1]

    def finish(self, *words):
        """For a command that leaves daemons, which would hold a pipe open."""
        log = self.folder / f"process-{len(self._started)}.log"
        assert self.start(*words).wait() == 0, log.read_text()

    def wait_for_port(self, port):
        wait_for(lambda: self.run("ss", "-Hltn", f"sport = {port}"), PATIENCE)

    def start_slurm(self):
        search = f"{os.environ['PATH']}:/usr/sbin"
        if not all(shutil.which(it, path=search) for it in ("slurmctld", "slurmd", "sbatch", "munged")):
            pytest.skip("needs Debian's slurmctld, slurmd, slurm-client and munge")
        (home := self.folder / "slurm").mkdir()
        self.env |= {"SLURM_CONF": str(home / "slurm.conf"), "PATH": search}
        self.finish(Path(__file__).with_name("slurm.sh"), home)
        wait_for(lambda: self.run("sinfo", "--noheader", "--states=idle", "--format=%D") == "2\n", PATIENCE)

    def start_dask(self, *workers):
        """Each of `workers` is a list of options."""
        pytest.importorskip("distributed")
        common = ["--host", "127.0.0.1", "--no-dashboard"]
        self.start(sys.executable, "-m", "distributed.cli.dask_scheduler", *common)
        for options in workers:
            worker = ["distributed.cli.dask_worker", DASK, "--nthreads=1", "--no-nanny", *common, *options]
            self.start(sys.executable, "-m", *worker)
        self.wait_for_port(8786)

    def start_ray_node(self, *options):
        pytest.importorskip("ray")
        self.env |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "token"}
        self.env |= dict.fromkeys(_RAY_SECONDS, str(PATIENCE)) | {"RAY_enable_worker_prestart": "0"}
        self.env |= dict.fromkeys(_RAY_MILLISECONDS, str(PATIENCE * 1000))
        self.env["GRPC_ENABLE_FORK_SUPPORT"] = "0"  # with it, the client's server often dies as it forks
        self.env.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
        small = ["--num-cpus=1", "--object-store-memory=80000000", "--node-ip-address=10.99.0.1"]
        command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--disable-usage-stats", *small]
        self.finish(*command, *options)


@contextmanager
def closed_namespace(folder, env):
    can_unshare = (
        shutil.which("ip") and subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode == 0
    )
    if not can_unshare:
        pytest.skip("needs iproute2, and root's right to make namespaces")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*_UNSHARE, "bash", "-c", _FIRST], **pipes) as holder:
        assert holder.stdout.readline() == b"up\n"
        space = Namespace(child_of(holder), folder, env)
        try:
            yield space
        finally:
            holder.stdin.close()
            for process in space._started:
                process.wait()


def child_of(process):
    """`unshare` and `nsenter` run their command as a child."""
    return int(run("ps", "-o", "pid=", "--ppid", process.pid))


class InTurn:
    """In place of an engine: it performs each order as it comes."""

    def __init__(self):
        self.labels = []

    def submit(self, number, kind, order, after, gpu):
        future = Future()
        for _ in range(RETRIES + 1):
            self.labels.append(order and order.label)
            try:
                future.set_result(perform(order, *(it.result() for it in after)))
                return future
            except Exception as error:
                failure = error
        future.set_exception(failure)
        return future

    def future(self, handle):
        return handle

    def running(self):
        return set()

    def has_gpus(self):
        return False


def pinned(folder, files):
    """Write the files, and return the `src` that pins them there."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    hashes = (f'"{name}" = "{hashlib.sha256(text.encode()).hexdigest()}";' for name, text in files.items())
    return f'src = {{ location = "{folder}"; files = {{ {" ".join(hashes)} }}; }};'
