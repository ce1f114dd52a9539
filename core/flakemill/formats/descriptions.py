"""What others say of a folder's files: a result's manifest, a README, or the plan of a sharded step."""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from flakemill.errors import FormatError
from flakemill.formats.cards import front_matter
from flakemill.formats.tables import Table

MANIFEST = ".flakemill.json"


class Contents(msgspec.Struct):
    """The part of a manifest that readers go by. The first version has no `tables`."""

    tables: list[Table] | None = None
    files: dict[str, msgspec.Raw] = {}
    shards: list[str] = []  # in order


class WholeSource(msgspec.Struct, rename="camel"):
    """What prepare/steps/source-files.nix has seen of all the files, of which a shard is given one."""

    suffixes: list[str] = []  # of the data
    has_splits: bool | None = None
    text_columns: list[str] = []


def whole_source(folder: Path) -> WholeSource:
    facts = os.environ.get("FLAKEMILL_WHOLE_SOURCE")
    return msgspec.json.decode(facts, type=WholeSource) if facts and _is_given(folder) else WholeSource()


def is_shards_part(folder: Path) -> bool:
    """Whether this shard is given a part of its source, so that what it lacks may be in the other parts."""
    return "shard" in os.environ and "shards" not in os.environ and _is_given(folder)


def _is_given(folder: Path) -> bool:
    return "dataset" in os.environ and folder.absolute().is_relative_to(os.environ["dataset"])


def nearest_contents(root: Path) -> tuple[str, Contents]:
    """The manifest in or above `root`, after the path from it to `root`."""
    for prefix, folder in _upwards(root):
        if (path := folder / MANIFEST).is_file():
            try:
                return prefix, msgspec.json.decode(path.read_bytes(), type=Contents)
            except (ValueError, RecursionError) as error:
                raise FormatError(f"{path} is damaged ({error}). Build or copy the result again.") from None
    return "", Contents()


def nearest_card(root: Path) -> tuple[str, str | None]:
    """The README in or above `root` that declares configurations, after the path from it to `root`."""
    given = os.environ.get("FLAKEMILL_CARD") if _is_given(root) else None
    for prefix, folder in _upwards(root):
        path = Path(given) if given and folder == Path(os.environ["dataset"]) else folder / "README.md"
        if os.access(path, os.R_OK) and path.is_file():
            card = path.read_text("utf-8", "replace")
            if front_matter(card):
                return prefix, card
    return "", None


def _upwards(root: Path) -> Iterator[tuple[str, Path]]:
    start = Path(os.path.normpath(root.absolute()))
    for folder in start, *start.parents:
        yield "".join(f"{part}/" for part in start.relative_to(folder).parts), folder


def within(tables: list[Table], prefix: str, names: set[str]) -> list[Table]:
    """The part of these tables that lies in `names`, which are relative to `prefix`."""
    parts = []
    for table in tables:
        below = (file.removeprefix(prefix) for file in table.files if file.startswith(prefix))
        if files := tuple(file for file in below if file in names):
            parts.append(replace(table, files=files))
    return parts
