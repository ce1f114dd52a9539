"""Whole documents in rows of one length."""

from array import array
from collections.abc import Iterator, Mapping, Sequence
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

_IGNORED = bytearray(np.int64(IGNORED_LABEL).tobytes())


class _Source(NamedTuple):
    plan: Plan
    ids: TokenRun
    masks: TokenRun | None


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
        self._positions = array("q", range(self._seq_len))

    def _source(self, parts: list[Part], name: object) -> _Source:
        if not parts:
            raise InvalidValueError("the list of token files is empty")
        lengths, ids, masks = zip(*map(_contents, parts), strict=True)
        sizes = [int(each.sum(dtype=np.int64)) for each in lengths]
        plan = planned(
            lengths[0] if len(parts) == 1 else np.concatenate(lengths), self._seq_len, self._overflow, name
        )
        has_masks = any(mask is not None for mask in masks)
        return _Source(plan, TokenRun(ids, sizes), TokenRun(masks, sizes) if has_masks else None)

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

    def _joined(self, rows: Sequence[int]) -> dict[str, Any]:
        """The fields of these rows, end to end."""
        segments: list[int] = []
        width, learnt = self._seq_len, bytearray()
        input_ids = np.empty(len(rows) * width, np.int64)
        for row in rows:
            which, number = source_of(row, self._counts)
            plan, ids, masks = self._sources[which]
            starts, lengths = plan.row(number % self._lengths[which])
            start, used = len(learnt), sum(lengths)
            input_ids[start : start + used] = np.frombuffer(ids.joined(starts, lengths), ids.dtype)
            learnt += masks.joined(starts, lengths) if masks else b"\1" * used
            segments += lengths
            if used < width:
                input_ids[start + used : start + width] = self._pad_id
                learnt += bytes(width - used)
                segments.append(width - used)
        edges = [0, *accumulate(segments)]
        for edge in edges[:-1]:
            learnt[edge] = 0  # no token of its own document is there to predict it from
        labels = np.frombuffer(_IGNORED * len(learnt), np.int64)
        np.copyto(labels, input_ids, where=np.frombuffer(learnt, np.bool_))
        counting = memoryview(self._positions)
        positions = np.frombuffer(bytearray().join([counting[:length] for length in segments]), np.int64)
        fields: dict[str, Any] = {"input_ids": input_ids, "labels": labels, "position_ids": positions}
        if self._cu_seqlens:
            fields |= {"cu_seqlens": np.array(edges, np.int32), "max_seqlen": max(segments)}
        return fields

    def _identity(self) -> dict[str, Any]:
        parts = [part for _, *runs in self._sources for run in runs if run for part in run.parts]
        paths = [Path(part.prefix + files.BIN) for part in parts if isinstance(part, Pair)]
        arrays = [part for part in parts if isinstance(part, np.ndarray)]
        plans = [list(map(np.asarray, source.plan[:3])) for source in self._sources]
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
        mask: Any = files.read_mask(part)
        if mask and mask.dtype != np.uint8:  # written by another program, and rows take a byte for each flag
            mask = (mask.map_ids() != 0).view(np.uint8)
        return part.lengths(part.map_index()).copy(), part, mask
    return np.diff(part.offsets), part.ids, None if part.masks is None else part.masks.ids


def _usual_pad_id(parts: list[Part]) -> int:
    """Any id that the model has will do, as nothing attends to padding or learns it."""
    for part in parts:
        meta = part.meta if isinstance(part, Pair) else {"pad_token_id": part.pad_id}
        for id_ in map(meta.get, ("pad_token_id", "eos_token_id")):
            if id_ is not None and id_ >= 0:
                return int(id_)
    return 0
