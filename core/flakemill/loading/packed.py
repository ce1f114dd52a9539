"""Whole documents in rows of one length."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from flakemill._arguments import whole_number
from flakemill._files import StrPath
from flakemill.errors import InvalidTypeError, InvalidValueError, MissingFileError
from flakemill.loading.identity import combined, files_digest, value_digest
from flakemill.loading.mixing import mixed_counts, source_of
from flakemill.loading.packing_plan import OVERFLOWS, Plan, planned
from flakemill.loading.padding import IGNORED_LABEL
from flakemill.loading.token_run import TokenRun
from flakemill.loading.token_sources import common_tokenizer, each_part, find_prefixes, weighted_paths
from flakemill.tokens import TokenArray, files
from flakemill.tokens.files import Pair
from flakemill.tokens.indexing import row_number

Part = Pair | TokenArray


class _Source(NamedTuple):
    plan: Plan
    ids: TokenRun
    masks: TokenRun


class PackedDataset:
    """Rows of `seq_len` ids that hold whole documents, packed by best-fit decreasing.

    `tokens` is a `TokenArray` or names token files. A list joins several, and `{path: weight}` mixes their
    rows. An item is a dict of `input_ids`, `labels` and `position_ids`. `overflow` says what becomes of a
    document that is longer than a row, and `counts` how often that happened. With `cu_seqlens`, an item or
    a batch also has `cu_seqlens` and `max_seqlen`, for attention over sequences of varying length.
    """

    __module__ = "flakemill"

    def __init__(
        self,
        tokens: StrPath | TokenArray | Sequence[StrPath | TokenArray] | Mapping[Any, float],
        seq_len: int,
        overflow: Literal["error", "truncate", "split", "drop"] = "error",
        *,
        pad_id: int | None = None,
        cu_seqlens: bool = False,
    ) -> None:
        self._seq_len, self._overflow = whole_number(seq_len, "seq_len", least=1), overflow
        if not isinstance(overflow, str) or overflow not in OVERFLOWS:
            raise InvalidValueError(f"overflow must be one of {', '.join(OVERFLOWS)}, not {overflow!r}")
        named = weighted_paths(tokens)
        sources = [[part for each in each_part(name) for part in _opened(each)] for name, _ in named]
        parts = [part for source in sources for part in source]
        self._tokenizer = common_tokenizer([part for part in parts if isinstance(part, Pair)], None)
        self._sources = [self._source(each, name) for each, (name, _) in zip(sources, named, strict=True)]
        self._lengths = [len(source.plan.bounds) - 1 for source in self._sources]
        self._counts = mixed_counts(self._lengths, [weight for _, weight in named])
        self._pad_id = _usual_pad_id(parts) if pad_id is None else whole_number(pad_id, "pad_id", least=0)
        self._cu_seqlens = bool(cu_seqlens)
        self._positions = np.arange(self._seq_len, dtype=np.int64)
        self._padding, self._zeros = np.full(self._seq_len, self._pad_id), np.zeros(self._seq_len, np.uint8)

    def _source(self, parts: list[Part], name: object) -> _Source:
        if not parts:
            raise InvalidValueError("the list of token files is empty")
        lengths, ids, masks = zip(*map(_contents, parts), strict=True)
        sizes = [int(each.sum(dtype=np.int64)) for each in lengths]
        lengths = lengths[0] if len(parts) == 1 else np.concatenate(lengths)
        plan = planned(lengths, self._seq_len, self._overflow, name)
        return _Source(plan, TokenRun(ids, sizes), TokenRun(masks, sizes))

    @property
    def counts(self) -> dict[str, int]:
        """What packing did, with each source of a mixture counted once.

        Of all `documents`, so many were `empty`, `truncated`, `split` or `dropped`. The rows hold `tokens`
        and `padding`, and `lost_tokens` are in no row.
        """
        counts = [source.plan.counts for source in self._sources]
        return {name: sum(each[name] for each in counts) for name in counts[0]}

    def __len__(self) -> int:
        return sum(self._counts)

    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]:
        return self._joined([row_number(index, len(self))])

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        counts = self.counts
        full = counts["tokens"] / (counts["tokens"] + counts["padding"])
        done = OVERFLOWS[self._overflow]
        return (
            f"<PackedDataset of {len(self):,} rows, seq_len={self._seq_len}, {full:.1%} full, "
            f"{counts['documents']:,} documents" + (f", {counts[done]:,} {done}>" if done else ">")
        )

    def _gather(self, rows: NDArray[np.int64]) -> dict[str, Any]:
        batch = self._joined(rows.tolist())
        return batch | {
            name: batch[name].reshape(len(rows), -1) for name in ("input_ids", "labels", "position_ids")
        }

    def _joined(self, rows: Iterable[int]) -> dict[str, Any]:
        """The fields of these rows, end to end."""
        ids: list[NDArray[Any]] = []
        masks: list[NDArray[Any]] = []
        segments: list[int] = []
        for row in rows:
            which, number = source_of(row, self._counts)
            plan, id_run, mask_run = self._sources[which]
            number %= self._lengths[which]
            first, last = plan.bounds[number : number + 2].tolist()
            starts, lengths = plan.starts[first:last].tolist(), plan.lengths[first:last].tolist()
            ids += id_run.stretches(starts, lengths)
            masks += mask_run.stretches(starts, lengths)
            segments += lengths
            if room := self._seq_len - sum(lengths):
                ids.append(self._padding[:room])
                masks.append(self._zeros[:room])
                segments.append(room)
        input_ids = np.concatenate(ids, dtype=np.int64, casting="unsafe")
        edges = [0, *accumulate(segments)]
        ignored = np.concatenate(masks) == 0
        ignored.put(edges[:-1], True)  # no token of another document is there to predict it from
        labels = input_ids.copy()
        labels[ignored] = IGNORED_LABEL
        positions = np.concatenate([self._positions[:length] for length in segments])
        fields: dict[str, Any] = {"input_ids": input_ids, "labels": labels, "position_ids": positions}
        if self._cu_seqlens:
            fields |= {"cu_seqlens": np.array(edges, np.int32), "max_seqlen": max(segments)}
        return fields

    def _identity(self) -> dict[str, Any]:
        parts = [part for _, *runs in self._sources for run in runs for part in run.parts]
        paths = [Path(part.prefix + files.BIN) for part in parts if isinstance(part, Pair)]
        arrays = [part for part in parts if isinstance(part, np.ndarray)]
        plans = [source.plan[:3] for source in self._sources]
        return {
            "tokenizer": self._tokenizer,
            "seq_len": self._seq_len,
            "overflow": self._overflow,
            "data": combined("packed", files_digest(paths), value_digest([arrays, plans]), *self._counts),
        }


def _opened(tokens: object) -> list[Part]:
    if isinstance(tokens, TokenArray):
        return [tokens]
    if not isinstance(tokens, str | PathLike):
        raise InvalidTypeError(
            f"tokens must be a TokenArray, a path, a list of those or {{path: weight}}, not {tokens!r:.80}"
        )
    if not (prefixes := find_prefixes(tokens)):
        raise MissingFileError(f"{tokens} names no token files; TokenWriter makes them from text or chats")
    return [files.read_pair(prefix) for prefix in prefixes]


def _contents(part: Part) -> tuple[Any, Any, Any]:
    """The documents' lengths, their ids, and their masks if they have any."""
    if isinstance(part, Pair):
        return part.lengths(part.map_index()).copy(), part, files.read_mask(part)
    return np.diff(part.offsets), part.ids, None if part.masks is None else part.masks.ids


def _usual_pad_id(parts: list[Part]) -> int:
    """Any id that the model has will do, as nothing attends to padding or learns it."""
    for part in parts:
        meta = part.meta if isinstance(part, Pair) else {"pad_token_id": part.pad_id}
        for id_ in map(meta.get, ("pad_token_id", "eos_token_id")):
            if id_ is not None and id_ >= 0:
                return int(id_)
    return 0
