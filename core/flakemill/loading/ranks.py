"""Which of a job's processes this is."""

import os
import sys
from typing import Any

from flakemill._arguments import whole_number
from flakemill.errors import InvalidValueError


def get_rank() -> int:
    """This process's number, from `torch.distributed`, torchrun or Slurm; otherwise 0."""
    if group := process_group():
        return int(group.get_rank())
    return _from_launcher("RANK", "SLURM_PROCID", least=0)


def get_world_size() -> int:
    """The number of processes, from `torch.distributed`, torchrun or Slurm; otherwise 1."""
    if group := process_group():
        return int(group.get_world_size())
    return _from_launcher("WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", least=1)


def process_group() -> Any:
    """`torch.distributed` if it is initialised, which it cannot be unless it is already loaded."""
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def checked_ranks(num_replicas: int | None, rank: int | None) -> tuple[int, int]:
    """The number of ranks and this one's, each taken from the job where it is None."""
    count = get_world_size() if num_replicas is None else whole_number(num_replicas, "num_replicas", least=1)
    if rank is None:
        rank = 0 if num_replicas == 1 else get_rank()
    if whole_number(rank, "rank", least=0) >= count:
        raise InvalidValueError(
            f"rank must be below num_replicas, the world size, which is {count}, not {rank}"
        )
    return count, int(rank)


def _from_launcher(*names: str, least: int) -> int:
    # A batch script sees its job's task count, but is one process until it calls srun.
    alone = os.environ.get("ENVIRONMENT") == "BATCH" and "SLURM_STEP_ID" not in os.environ
    for name in names:
        value = os.environ.get(name, "").strip()
        if value and not (alone and name.startswith("SLURM_")):
            if not value.isdecimal() or int(value) < least:
                raise InvalidValueError(f"${name} must be a whole number of at least {least}, not {value!r}")
            return int(value)
    return least
