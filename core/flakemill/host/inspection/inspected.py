"""A result as `show`, `diff` and `export` look at it: it may be one file, and may be damaged."""

import os
import re
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path, PurePosixPath

from flakemill._files import sha256_of
from flakemill._sequences import shared_length
from flakemill.errors import FlakemillError, FormatError
from flakemill.formats.splits import series_of, split_of
from flakemill.host.inspection.pickle_trial import require_safe_to_open
from flakemill.results import pickles
from flakemill.results.contents import TOKENIZER_FILE, Content, open_content
from flakemill.results.manifest import FileEntry, total_counts
from flakemill.results.measure import measure
from flakemill.results.result import Result
from flakemill.tokenizers import BaseTokenizer
from flakemill.tokens.files import token_prefix

# How many files are opened in the search for a tokenizer.
_TOKENIZER_CANDIDATES = 16


class InspectedResult(Result):
    """`inputs` are the results that it was made from, where its tokenizer may lie."""

    def __init__(self, path: Path, inputs: Sequence[Path] = ()) -> None:
        super().__init__(path)
        self._inputs, self.is_folder = inputs, self.path.is_dir()
        self._tokenizers: dict[Path, list[BaseTokenizer]] = {}
        if self.is_folder:
            found = self.files
        elif prefix := token_prefix(self.path):
            beside = (it for it in self.path.parent.iterdir() if it.name.startswith(Path(prefix).name))
            found = {it.name: it for it in sorted(beside) if token_prefix(it) == prefix}
        else:
            found = {self.path.name: self.path}
        self.files = {name: it for name, it in found.items() if os.access(it, os.R_OK) and it.is_file()}
        self.listed = self.manifest.files if self.manifest else {}
        # Files that the manifest lists and that are gone, links that lead nowhere, and the like.
        self.unreadable = sorted((found.keys() | self.listed.keys()) - self.files.keys())

    def entries(self, *, read: bool) -> dict[str, FileEntry]:
        """Its files as they are on disk. Without `read`, it goes by their sizes."""
        with ThreadPoolExecutor() as pool:
            digests = (
                dict(zip(self.files, pool.map(sha256_of, self.files.values()), strict=True)) if read else {}
            )

        def entry(name: str, path: Path) -> FileEntry:
            size, digest, listed = path.stat().st_size, digests.get(name, ""), self.listed.get(name)
            if listed and listed.size == size and digest in ("", listed.sha256):
                return listed
            return FileEntry(size, digest, **_counts_of(path))

        return {name: entry(name, path) for name, path in self.files.items()}

    def damaged(self, entries: dict[str, FileEntry]) -> list[str]:
        """The files that are not as its manifest lists them."""
        names = sorted(self.listed | entries) if self.manifest else []
        return [name for name in names if self.listed.get(name) != entries.get(name)]

    def table_of(self, name: str) -> tuple[str | None, ...]:
        """What the shards of one table have in common, in whatever format."""
        return *self.places.get(name, (None, split_of(re.sub("^shards/[^/]+/", "", name)))), series_of(name)

    @cached_property
    def places(self) -> dict[str, tuple[str | None, str | None]]:
        """The configuration and split of each file of a table, in reading order."""
        tables = [*self.tables, *self.token_tables, *self.pickle_tables] if self.is_folder else []
        return {name: (table.config, table.split) for table in tables for name in table.files}

    def tokenizer_for(self, name: str, content: Content) -> BaseTokenizer | None:
        """The one in the same pickle, the one that token files name, or else the nearest."""
        if content.tokenizers:
            # With one for each language, say, nothing tells which of them made a column.
            distinct = {tokenizer.fingerprint for tokenizer in content.tokenizers.values()}
            return next(iter(content.tokenizers.values())) if len(distinct) == 1 else None
        for path in self._candidates(name, content.fingerprint is not None):
            for tokenizer in self._tokenizers_in(path):
                if content.fingerprint in (None, tokenizer.fingerprint):
                    return tokenizer
        return None

    def _candidates(self, name: str, with_inputs: bool) -> list[Path]:
        files = self.files if self.is_folder else {path.name: path for path in self.path.parent.iterdir()}
        folders = PurePosixPath(name).parent.parts

        def distance(other: str) -> tuple[int, bool, str]:
            shared = shared_length(folders, PurePosixPath(other).parent.parts)
            return -shared, other.endswith(pickles.SUFFIXES), other

        names = [
            other
            for other in files
            if other.endswith(pickles.SUFFIXES) or TOKENIZER_FILE.fullmatch(PurePosixPath(other).name)
        ]
        paths = [files[other] for other in sorted(names, key=distance)[:_TOKENIZER_CANDIDATES]]
        for folder in self._inputs if with_inputs else ():
            paths += InspectedResult(folder)._candidates("", False)
        return paths

    def _tokenizers_in(self, path: Path) -> list[BaseTokenizer]:
        if path not in self._tokenizers:
            try:
                self._tokenizers[path] = list(content_of(path, whole=False).tokenizers.values())
            except (FlakemillError, OSError):
                self._tokenizers[path] = []
        return self._tokenizers[path]


def content_of(path: Path, *, whole: bool = True) -> Content:
    require_safe_to_open(path, whole=whole)
    return open_content(path, whole=whole)


def totals(entries: Collection[FileEntry]) -> dict[str, int]:
    return {"files": len(entries), "bytes": sum(entry.size for entry in entries)} | total_counts(entries)


def _counts_of(path: Path) -> dict[str, int]:
    try:
        require_safe_to_open(path, whole=False)
    except FormatError:
        return {}
    return measure(path)
