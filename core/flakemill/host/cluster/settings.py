"""What `--on`, `--cache` and `--workers` mean, with `[clusters.NAME]` in the user's configuration."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from flakemill.errors import FormatError, InvalidValueError
from flakemill.fetch.transfer import without_secrets
from flakemill.host import configuration

# These go into a job script.
_Word = Annotated[str, Meta(pattern=r"^[\w.,:+-]+\Z")]
_Line = Annotated[str, Meta(pattern=r"^[^\n\r]*\Z")]
_Count = Annotated[int, Meta(ge=1)]
_ENGINES = "slurm, a Dask scheduler's tcp:// or tls:// address, a Ray cluster's ray:// address, or ray"


class Cluster(Struct, forbid_unknown_fields=True):
    """docs/guides/clusters.md explains each."""

    on: str = "slurm"
    cache: str = ""
    scratch: str | None = None
    cores: _Count = 1
    workers: _Count = 4
    partition: _Word | None = None
    account: _Word | None = None
    memory: Annotated[str, Meta(pattern=r"^\d+[KMGT]B?\Z")] = "4G"
    time: _Word | None = None
    gpus: _Count | None = None
    interface: _Word | None = None
    sbatch: list[_Line] = []

    @property
    def engine(self) -> str | None:
        scheme, is_address, _ = self.on.partition("://")
        if is_address:
            return {"tcp": "dask", "tls": "dask", "ray": "ray"}.get(scheme)
        return self.on if self.on in ("slurm", "ray") else None


def chosen(on: str, **flags: object) -> Cluster:
    """The cluster that `--on` names. The `flags` that are not None override its settings."""
    tables = configuration.table("clusters")
    # A table may also be named after an engine, to give that its defaults.
    start = {} if on in tables and not Cluster(on).engine else {"on": on}
    try:
        cluster = msgspec.convert(tables.get(on, {}), Cluster)
    except msgspec.ValidationError as error:
        known = ", ".join(Cluster.__struct_fields__)
        raise FormatError(f"{configuration.file()}: [clusters.{on}]: {error}. It takes {known}.") from None
    given = {name: value for name, value in flags.items() if value is not None}
    cluster = msgspec.structs.replace(cluster, **start, **given)
    if not cluster.engine:
        raise InvalidValueError(
            f"--on: `{without_secrets(cluster.on)}` is no cluster. Give {_ENGINES}, or the NAME of a "
            f"[clusters.NAME] in {configuration.file()} (there: {', '.join(tables) or 'none'})."
        )
    if not cluster.cache:
        raise InvalidValueError(
            "--on needs --cache LOCATION, a folder or a bucket that all machines share. "
            "Or set `cache` in [clusters.NAME]."
        )
    return cluster
