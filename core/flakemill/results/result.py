"""`Result`: what a build made, as every reader of one sees it."""

import html
import os
import shutil
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flakemill._files import StrPath, cache_folder, partial_beside
from flakemill._sequences import counted
from flakemill.errors import MissingFileError
from flakemill.formats.names import data_names
from flakemill.formats.tables import Table, choose_tables, find_tables
from flakemill.results import layout
from flakemill.results.checked import followed
from flakemill.results.history import whole_manifest
from flakemill.results.integrity import files_in
from flakemill.results.manifest import NAME, Manifest
from flakemill.results.pickles import SUFFIXES

if TYPE_CHECKING:
    from collections.abc import Iterable

    from flakemill.tokens import TokenArray


class Result:
    """A built dataset, a copy or an export of one, or any other folder of data.

    It stands for its folder wherever a path is taken, so `read_records` and the loaders take it as it is.
    `records`, `table` and `tokens` each take the name of a `split`, which is needed if there are several.
    "all" takes them together. `config` names one of the configurations that a Hub dataset's card declares.
    """

    def __init__(self, path: StrPath) -> None:
        # Resolved now, so that it stays with its build when the link `result` moves.
        self.path = followed(Path(path).expanduser())
        if not self.path.exists():
            raise MissingFileError(f"{path} does not exist.")
        self.path = self.path.resolve() if self.path.is_dir() else self.path

    @cached_property
    def manifest(self) -> Manifest | None:
        """How it was made, with every step before it, and what it holds. None if no step made it."""
        if not (self.path / NAME).is_file():
            return None
        manifest = whole_manifest(self.path)
        return layout.with_tables(manifest, self.path) if manifest.tables is None else manifest

    @cached_property
    def files(self) -> dict[str, Path]:
        """Where each file's bytes are, by its name. The manifest and the ledger are not among them."""
        own = {NAME, *self.manifest.ledger} if self.manifest else set()
        # A folder among them is a link that leads in a circle.
        return {
            name: path for name, path in files_in(self.path).items() if not (name in own or path.is_dir())
        }

    @cached_property
    def tables(self) -> list[Table]:
        """The files that hold records, by split and in order."""
        from flakemill.formats.listing import tables_in

        if self.manifest:
            return self.manifest.tables or []
        return tables_in(Path(self)) if data_names(self.files) else []

    @cached_property
    def token_tables(self) -> list[Table]:
        """The same for token files, each pair by its `.bin`."""
        from flakemill.tokens.files import BIN, token_prefixes

        if self.manifest:
            return self.manifest.tokens or []
        return find_tables(prefix + BIN for prefix in token_prefixes(self.files))

    @cached_property
    def pickle_tables(self) -> list[Table]:
        """The same for pickled datasets."""
        if self.manifest:
            return self.manifest.pickles or []
        return find_tables(name for name in self.files if name.endswith(SUFFIXES))

    @property
    def splits(self) -> list[str]:
        """The names of its splits. Data that no name divides is the one split "train"."""
        tables = [*self.tables, *self.token_tables, *self.pickle_tables]
        filled = [table for table in tables if table.rows != 0] or tables
        return list(dict.fromkeys(table.split for table in filled if table.split)) or ["train"] * bool(tables)

    def records(self, split: str | None = None, *, config: str | None = None) -> "Iterable[dict[str, Any]]":
        """Stream the records in order, as `read_records` does."""
        from flakemill.records import read_records

        return read_records(self, split=split, config=config)

    def table(self, split: str | None = None, *, config: str | None = None) -> Any:
        """The records as a `pyarrow.dataset.Dataset`, which pandas, Polars and DuckDB take."""
        from flakemill.formats.listing import find_data
        from flakemill.results.arrow_dataset import dataset_of

        return dataset_of(find_data(self, split=split, config=config))

    def token_prefixes(self, split: str | None = None, *, config: str | None = None) -> list[str]:
        """The prefixes of the token files, in order, as the loaders take them."""
        tables = choose_tables(self.token_tables, self.path, split, config)
        return [os.fspath(Path(self, name)).removesuffix(".bin") for it in tables for name in it.files]

    def tokens(self, split: str | None = None, *, config: str | None = None) -> "TokenArray":
        """The documents of the token files, mapped and not read, as one `TokenArray` over all shards."""
        from flakemill.tokens.joined import open_joined

        if not self.token_tables:
            raise MissingFileError(
                f"{self.path} has no token files. `records` reads records, and `flakemill.load` a pickle."
            )
        return open_joined(self.token_prefixes(split, config=config))

    def __fspath__(self) -> str:
        return str(self._readable_folder)

    @cached_property
    def _readable_folder(self) -> Path:
        """In a private store, links lead nowhere. There this is a folder of mended links in the cache."""
        root, is_stored, _ = str(self.path).partition("/nix/store/")
        files = files_in(self.path) if root and is_stored and self.path.is_dir() else {}
        if all(path == self.path / name for name, path in files.items()):
            return self.path
        view = cache_folder() / "views" / self.path.relative_to("/")
        if not view.exists():
            partial = partial_beside(view)
            for name, path in files.items():
                (partial / name).parent.mkdir(parents=True, exist_ok=True)
                (partial / name).symlink_to(path)
            try:
                partial.rename(view)
            except OSError:  # another process was quicker
                shutil.rmtree(partial)
        return view

    def _summary(self) -> dict[str, str]:
        rows = {"path": str(self.path)}
        for unit, tables in (
            ("record", self.tables),
            ("document", self.token_tables),
            ("row", self.pickle_tables),
        ):
            for table in tables:
                label = "/".join(filter(None, [table.config, table.split])) or "data"
                count = f"{unit}s" if table.rows is None else counted(table.rows, unit)
                files = counted(len(table.files), "file")
                rows[label if label not in rows else f"{label} ({unit}s)"] = f"{count} in {files}"
        if manifest := self.manifest:
            rows["in all"] = ", ".join(f"{count:,} {unit}" for unit, count in manifest.counts.items())
            rows["made from"] = ", ".join(manifest.uses)
            dropped = [item for entry in manifest.cleaning for item in entry["dropped"].items() if item[1]]
            rows["dropped"] = ", ".join(f"{count:,} {reason}" for reason, count in dropped)
        return {label: text for label, text in rows.items() if text}

    @property
    def _title(self) -> str:
        return f"Result {self.manifest.dataset if self.manifest else self.path.name}"

    def __repr__(self) -> str:
        lines = [self._title, *(f"  {label}: {text}" for label, text in self._summary().items())]
        return "\n".join(line if line.isprintable() else ascii(line) for line in lines)

    def _repr_html_(self) -> str:
        rows = "".join(
            f'<tr><th>{html.escape(label)}</th><td style="text-align: left">{html.escape(text)}</td></tr>'
            for label, text in self._summary().items()
        )
        return f"<table><caption><b>{html.escape(self._title)}</b></caption>{rows}</table>"
