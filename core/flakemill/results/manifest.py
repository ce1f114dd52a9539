"""`.flakemill.json`: what a result was made from and what it holds. See docs/reference/formats.md."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypedDict

import msgspec
from msgspec import Struct, field

from flakemill._files import read_versioned, sha256_of
from flakemill.errors import FormatError, MissingFileError
from flakemill.formats.tables import Table

NAME = ".flakemill.json"
VERSION = 2

# Nix takes a store path's hash, wherever it stands, for a dependency on that path.
_STORE_HASH = re.compile(r"/nix/store/[0-9a-df-np-sv-z]{32}-")
_ONLY_IF_FILLED = {
    "isShared",
    "content",
    "earlier",
    "export",
    "ledger",
    "pythonPath",
    "warnings",
    "shards",
    "passes",
    "rowsToWrite",
    "schemas",
}


class FileEntry(Struct, frozen=True, omit_defaults=True):
    size: int
    sha256: str
    rows: int | None = None
    tokens: int | None = None

    @classmethod
    def of(cls, path: Path, **counts: int) -> "FileEntry":
        return cls(path.stat().st_size, sha256_of(path), **counts)


class FileSchema(Struct, frozen=True, omit_defaults=True):
    """The types in a file of a shard: a serialized Arrow schema, or for text a shape (see shapes.py)."""

    arrow: bytes = b""
    shape: Any = None
    is_late: bool = False  # whether the start of the file has another shape


class Toolchain(Struct):
    name: str
    versions: dict[str, str]


class _Pin(TypedDict, total=False):
    rev: str
    hash: str | None
    include: list[str] | None
    files: dict[str, str]


class _OperationCounts(Struct):
    operation: str
    taken: int = field(name="in")
    out: int
    dropped: dict[str, int]
    parts: dict[str, int] = {}
    redacted: dict[str, int] = {}


class Step(Struct, kw_only=True, rename="camel"):
    """How one dataset was made. This much of it is told by every dataset after it."""

    flakemill: str | None = None
    source: dict[str, Any] | None = None
    uses: list[str] = []
    commands: str | None = None  # None for a dataset that is only its source
    env: dict[str, str | None] = {}  # without the values once it has left the store
    configuration: Any = None
    scripts: dict[str, str] = {}
    python_path: list[dict[str, str]] = []
    sandboxed: bool | None = None
    counts: dict[str, int] = {}
    cleaning: list[dict[str, Any]] = []
    rows_to_write: int = 0  # the records that it read and no operation dropped
    content: str | None = None  # the `content_digest` of an earlier dataset's files

    @property
    def unaccounted_rows(self) -> int:
        """Those that its script lost. A step that writes no rows, as for a tokenizer, loses none."""
        written = [entry["out"] for entry in self.cleaning if entry["operation"] == "write_records"]
        written += [self.counts["rows"]] if "rows" in self.counts else []
        return max(self.rows_to_write - max(written), 0) if written else 0

    @property
    def lost_rows(self) -> Counter[str]:
        """How many records did not reach its result, by reason."""
        reasons: Counter[str] = Counter()
        for entry in self.cleaning:
            reasons.update(entry["dropped"])
        if self.unaccounted_rows:
            reasons["read and not written"] += self.unaccounted_rows
        return reasons

    def __post_init__(self) -> None:
        # Each kind of source and each operation has fields of its own, so only the common ones are checked.
        for name, kind in ("source", _Pin | None), ("cleaning", list[_OperationCounts]):
            try:
                msgspec.convert(getattr(self, name), kind)
            except msgspec.ValidationError as error:
                raise ValueError(str(error).replace("`$", f"`$.{name}")) from None


class Manifest(Step, kw_only=True, rename="camel"):
    """A result's own step, its files, and which of them form which table."""

    version: int = VERSION
    name: str = ""
    upstream: dict[str, Step] = {}
    earlier: list[str] = []  # the summaries in the store that hold the rest of `upstream`; see history.py
    drop: list[str] = []
    gpu: str | None = None
    toolchain: Toolchain | None = None
    warnings: list[str] = []
    files: dict[str, FileEntry]
    tables: list[Table] | None = None  # of records. This and the next two are None in version 1.
    tokens: list[Table] | None = None  # of token files, each pair by its `.bin`
    pickles: list[Table] | None = None  # of those that hold datasets
    shards: list[str] = []  # in reading order
    ledger: dict[str, FileEntry] = {}
    passes: list[Any] = []  # this and `schemas` are what gathering needs of a shard
    schemas: dict[str, FileSchema] = {}
    is_shared: bool = False  # whether it is a copy's or an export's; see `for_sharing`
    export: dict[str, Any] | None = None

    @property
    def dataset(self) -> str:
        """The name that commands take."""
        return self.name.removeprefix("datasets.")

    @property
    def listed_files(self) -> dict[str, FileEntry]:
        """Every file of the result but the manifest itself."""
        return self.files | self.ledger

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        """As it is stored. `Result.manifest` also has every step before it."""
        path, remedy = folder / NAME, "Build or copy the result again."
        try:
            content = read_versioned(path, VERSION, remedy)
        except (FileNotFoundError, NotADirectoryError):
            raise MissingFileError(
                f"{folder} has no {NAME}. Name the folder of a prepared dataset."
            ) from None
        if "version" not in content:
            raise FormatError(f"{path} is not a flakemill manifest. {remedy}")
        try:
            return msgspec.convert(content, cls)
        except msgspec.ValidationError as error:
            raise FormatError(f"{path} is damaged: {error}. {remedy}") from None

    def as_json(self) -> dict[str, Any]:
        fields = msgspec.to_builtins(self).items()
        return {key: value for key, value in fields if value or key not in _ONLY_IF_FILLED}

    def write(self, folder: Path) -> None:
        content = self.as_json() | {"version": VERSION}
        text = json.dumps(content, indent=2, sort_keys=True, ensure_ascii=False)
        (folder / NAME).write_text(_STORE_HASH.sub("<store>/", text) + "\n", encoding="utf-8")


def content_digest(files: Mapping[str, FileEntry]) -> str:
    """One hash of a result's files, by which a later dataset names it."""
    hashes = {name: entry.sha256 for name, entry in files.items()}
    return hashlib.sha256(json.dumps(hashes, sort_keys=True).encode()).hexdigest()


def total_counts(files: Iterable[FileEntry]) -> dict[str, int]:
    """Rows and tokens over all the files that have them."""
    totals: dict[str, int] = {}
    for entry in files:
        for unit, count in ("rows", entry.rows), ("tokens", entry.tokens):
            if count is not None:
                totals[unit] = totals.get(unit, 0) + count
    return totals
