"""Random access to windows of a corpus on disk."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from flakemill._arguments import whole_number
from flakemill._files import StrPath
from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.loading.identity import combined, files_digest
from flakemill.loading.mixing import mixed_counts, source_of
from flakemill.loading.text_cache import tokenized
from flakemill.loading.texts import Texts
from flakemill.loading.token_run import TokenRun
from flakemill.loading.token_sources import each_part, find_pairs, weighted_paths
from flakemill.loading.windows import Arrays, Item, as_columns, as_items, too_short
from flakemill.tokens import files
from flakemill.tokens.document_ids import DocumentSpan
from flakemill.tokens.encoding import Encoder, checked_tokenizer
from flakemill.tokens.files import Pair
from flakemill.tokens.indexing import row_number


class MemoryMappedTextDataset:
    """Windows of `seq_len` ids from documents joined by eos, in any order, with nothing read into memory.

    `path` names text, which is tokenized once into the cache folder, or token files, which need no tokenizer.
    A list of paths joins them, and `{path: weight}` mixes them by tokens. A folder, a `Result` or a glob with
    several splits needs `split`, as for `read_records`. With `targets`, an item is `(inputs, targets)`, or
    `(inputs, targets, mask)` where loss masks are stored.
    """

    __module__ = "flakemill"

    def __init__(
        self,
        path: StrPath | Sequence[StrPath] | Mapping[Any, float],
        tokenizer: Encoder | None = None,
        seq_len: int = 512,
        *,
        split: str | None = None,
        config: str | None = None,
        targets: bool = False,
        field: str = "text",
        encoding: str | None = None,
        cache_dir: StrPath | None = None,
    ) -> None:
        self._seq_len, self._targets = whole_number(seq_len, "seq_len", least=1), bool(targets)
        self._cache = None if cache_dir is None else Path(cache_dir).expanduser().absolute()
        if tokenizer is not None:
            checked_tokenizer(tokenizer)

        def pairs_of(part: Any) -> list[Pair]:
            if not isinstance(part, str | os.PathLike):
                raise InvalidTypeError(
                    f"path must be a path, a list of them or {{path: weight}}, not {part!r}"
                )
            if pairs := find_pairs(part, split, config):
                return pairs
            texts = Texts.find(part, field, encoding, "text", split, config)
            if tokenizer is None:
                raise InvalidValueError(
                    f"{os.fspath(part)} holds text, not token files, so it needs a tokenizer"
                )
            return [tokenized(texts, tokenizer, self._cache)]

        named = weighted_paths(path)
        sources = [[pair for part in each_part(name) for pair in pairs_of(part)] for name, _ in named]
        given = None if tokenizer is None else tokenizer.fingerprint
        self._tokenizer = files.common_tokenizer([pair for pairs in sources for pair in pairs], given)
        sources = [[pair for pair in pairs if pair.tokens] for pairs in sources]
        masks = [[files.read_mask(pair) if targets else None for pair in pairs] for pairs in sources]
        self._files = [
            [pair for pair in (*ids, *flags) if pair] for ids, flags in zip(sources, masks, strict=True)
        ]

        width = self._seq_len + self._targets
        sizes = [[pair.tokens for pair in pairs] for pairs in sources]
        self._lengths = [(sum(tokens) - self._targets) // self._seq_len for tokens in sizes]
        for (name, _), tokens in zip(named, sizes, strict=True):
            if sum(tokens) < width:
                raise too_short(name, sum(tokens), width)
        self._counts = mixed_counts(self._lengths, [weight for _, weight in named])
        self._ids = [TokenRun(*source, width) for source in zip(sources, sizes, strict=True)]
        self._masks = []
        if any(map(any, masks)):
            self._masks = [TokenRun(*source, width) for source in zip(masks, sizes, strict=True)]

    def documents(self, index: SupportsIndex) -> list[DocumentSpan]:
        """The documents of a window, in order: each one's `id`, `file`, `number`, `start` and `stop`."""
        source, number = source_of(row_number(index, len(self)), self._counts)
        start = number % self._lengths[source] * self._seq_len
        return self._ids[source].documents(start, self._seq_len + self._targets)

    def __len__(self) -> int:
        return sum(self._counts)

    def __getitem__(self, index: SupportsIndex) -> Item:
        return as_items(self._gather(np.array([row_number(index, len(self))])))[0]

    def __iter__(self) -> Iterator[Item]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"<MemoryMappedTextDataset of {len(self):,} items, seq_len={self._seq_len}>"

    def _gather(self, rows: NDArray[np.int64]) -> Arrays:
        columns = as_columns(self._windows(self._ids, rows), self._targets)
        return (*columns, self._windows(self._masks, rows)[:, 1:] != 0) if self._masks else columns

    def _windows(self, runs: list[TokenRun], rows: NDArray[np.int64]) -> NDArray[Any]:
        if len(runs) == 1:
            return runs[0].windows(rows * self._seq_len)
        sources, numbers = np.array([source_of(row, self._counts) for row in rows.tolist()]).T
        windows = np.empty((len(rows), self._seq_len + self._targets), np.int64)
        for source in set(sources.tolist()):
            chosen = sources == source
            windows[chosen] = runs[source].windows(numbers[chosen] % self._lengths[source] * self._seq_len)
        return windows

    def _identity(self) -> dict[str, Any]:
        paths = [Path(pair.prefix + files.BIN) for pairs in self._files for pair in pairs]
        return {
            "tokenizer": self._tokenizer,
            "seq_len": self._seq_len,
            "targets": self._targets,
            "data": combined(files_digest(paths, self._cache), *self._lengths, *self._counts),
        }
