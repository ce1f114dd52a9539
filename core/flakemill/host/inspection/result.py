"""A result on disk: a folder with or without a manifest, or one file."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

from flakemill._sequences import shared_length
from flakemill.errors import FlakemillError, FormatError, MissingFileError
from flakemill.host.handover.folder_check import files_in
from flakemill.host.inspection.pickle_trial import require_tame
from flakemill.records import ledger
from flakemill.results import manifest, pickles
from flakemill.results.checked import followed
from flakemill.results.measure import measure
from flakemill.results.tables import TOKENIZER_FILE, Content, open_content
from flakemill.tokenizers import BaseTokenizer
from flakemill.tokens.files import token_prefix

# How many files are opened in the search for a tokenizer.
_TOKENIZER_CANDIDATES = 16


class Result:
    """`files` maps each name to where its bytes are. `inputs` are the results it was made from."""

    def __init__(self, path: Path, inputs: Sequence[Path] = ()) -> None:
        if not followed(path).exists():
            raise MissingFileError(f"{path} does not exist.")
        self.path, self._inputs = followed(path), inputs
        self.is_folder = self.path.is_dir()
        self._tokenizers: dict[Path, list[BaseTokenizer]] = {}

    @cached_property
    def manifest(self) -> manifest.Manifest | None:
        return manifest.read_manifest(self.path) if (self.path / manifest.NAME).is_file() else None

    @cached_property
    def files(self) -> dict[str, Path]:
        return {name: path for name, path in self._entries.items() if _is_readable(path)}

    @cached_property
    def unreadable(self) -> list[str]:
        """Files that the manifest lists and that are gone, links that lead nowhere, and the like."""
        listed = self.manifest["files"] if self.manifest else {}
        return sorted((self._entries.keys() | listed.keys()) - self.files.keys())

    @cached_property
    def _entries(self) -> dict[str, Path]:
        if self.is_folder:
            # A folder among them is a link that leads in a circle.
            found = {name: path for name, path in files_in(self.path).items() if not path.is_dir()}
            if self.manifest:
                del found[manifest.NAME]
                found.pop(ledger.NAME, None)
        elif prefix := token_prefix(self.path):
            found = {
                path.name: path
                for path in self.path.parent.iterdir()
                if path.name.startswith(Path(prefix).name) and token_prefix(path) == prefix
            }
        else:
            found = {self.path.name: self.path}
        return dict(sorted(found.items()))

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
            paths += Result(folder)._candidates("", False)
        return paths

    def _tokenizers_in(self, path: Path) -> list[BaseTokenizer]:
        if path not in self._tokenizers:
            try:
                self._tokenizers[path] = list(content_of(path, whole=False).tokenizers.values())
            except (FlakemillError, OSError):
                self._tokenizers[path] = []
        return self._tokenizers[path]


def content_of(path: Path, *, whole: bool = True) -> Content:
    require_tame(path, whole=whole)
    return open_content(path, whole=whole)


def counts_of(path: Path) -> dict[str, int]:
    try:
        require_tame(path, whole=False)
    except FormatError:
        return {}
    return measure(path)


def _is_readable(path: Path) -> bool:
    return os.access(path, os.R_OK) and path.is_file()
