"""The shards of an operation's source, as its phases read them."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

from flakemill.builder.attributes import Attributes
from flakemill.builder.workspace import link_files
from flakemill.errors import BuildError, FlakemillError
from flakemill.formats.batch import Batch
from flakemill.formats.listing import find_data, tables_in
from flakemill.formats.names import format_of
from flakemill.formats.partitions import DataFile
from flakemill.formats.tables import Table
from flakemill.records.reading import read_found
from flakemill.records.stream import batches_of

# JSON Lines holds whatever these do. The records of any other format are written as Parquet.
_PLAIN_FORMATS = ("jsonl", "json", "csv", "tsv", "text")


class TableName(NamedTuple):
    """What keeps a table's records apart from the others'."""

    config: str | None
    split: str | None

    @classmethod
    def of(cls, file: DataFile) -> "TableName":
        return cls(file.config, file.split)

    @property
    def channel(self) -> str:
        return hashlib.sha256(ascii(tuple(self)).encode()).hexdigest()[:16]


class SourceShard:
    """`given` is a shard as prepare/steps/phases.nix describes it."""

    def __init__(self, given: Attributes) -> None:
        self.id: str = given["id"]
        self.number: int = given.get("number", 0)
        self.folder = Path(given["source"].get("folder") or mkdtemp()).resolve()
        link_files(given["source"].get("links", {}), self.folder)
        self._variables = given["variables"] | {"dataset": str(self.folder)}

    @cached_property
    def tables(self) -> list[Table]:
        with _variables(self._variables):
            return tables_in(self.folder)

    @cached_property
    def files(self) -> list[DataFile]:
        with _variables(self._variables):
            return data_files(self.folder)

    @property
    def default_configs(self) -> set[str | None]:
        return {table.config for table in self.tables if table.default}

    def files_of(self, table: TableName) -> list[DataFile]:
        return [file for file in self.files if TableName.of(file) == table]

    def table_names(self) -> list[TableName]:
        names = [name for table in self.tables for name in table.files]
        if len(set(names)) < len(names):
            raise BuildError(
                f"shard {self.id}: its README puts a file in several configurations, which cannot be kept "
                "apart. Choose one in a step before this, with read_records(..., config=)."
            )
        with self.in_errors():
            return list(dict.fromkeys(map(TableName.of, self.files)))

    @contextmanager
    def in_errors(self) -> Iterator[None]:
        """Name the shard, and its files by their paths in it."""
        try:
            yield
        except FlakemillError as error:
            raise BuildError(self.named(str(error))) from None

    def named(self, message: str) -> str:
        return f"shard {self.id}: {message.replace(f'{self.folder}/', '')}"


def shards_of(phase: Attributes) -> list[SourceShard]:
    return [SourceShard(given) for given in phase["shards"]]


def table_names(shards: Iterable[SourceShard]) -> list[TableName]:
    return list(dict.fromkeys(name for shard in shards for name in shard.table_names()))


def data_files(folder: Path) -> list[DataFile]:
    """A shard that was made of a file with no records has no files at all."""
    is_bare = all(path.is_dir() or path.name.startswith(".") for path in folder.rglob("*"))
    return [] if is_bare else find_data(folder, split="all", config="all")


def batches_in(files: Sequence[DataFile]) -> Iterator[Batch]:
    return batches_of(read_found(files))


def is_plain(file: DataFile) -> bool:
    return format_of(file.path) in _PLAIN_FORMATS


@contextmanager
def _variables(variables: Mapping[str, str]) -> Iterator[None]:
    """Those of a step on this shard, from which the readers learn of the rest of its source."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
