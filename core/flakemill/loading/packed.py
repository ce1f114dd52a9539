"""Whole documents in rows of one length."""

import operator
from array import array
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from itertools import accumulate, chain
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from flakemill._arguments import whole_number
from flakemill._files import StrPath
from flakemill.errors import InvalidTypeError, InvalidValueError, MissingFileError, MissingPackageError
from flakemill.loading import attention
from flakemill.loading.identity import combined, files_digest, value_digest
from flakemill.loading.mixing import mixed_counts, source_of
from flakemill.loading.packing_plan import OVERFLOWS, Plan, planned, unlabelled_rows, without_rows
from flakemill.loading.padding import IGNORED_LABEL
from flakemill.loading.token_run import TokenRun
from flakemill.loading.token_sources import each_part, find_pairs, weighted_paths
from flakemill.loading.torch_collation import packed_rows
from flakemill.tokens import TokenArray, files
from flakemill.tokens.document_ids import DocumentSpan
from flakemill.tokens.files import Pair
from flakemill.tokens.indexing import row_number
from flakemill.tokens.joined import JoinedTokenArray

Part = Pair | TokenArray

_FIELDS = ("input_ids", "labels", "position_ids")
_IGNORED = bytearray(np.int64(IGNORED_LABEL).tobytes())


class _Source(NamedTuple):
    plan: Plan
    ids: TokenRun
    masks: TokenRun | None


class PackedDataset:
    """Rows of `seq_len` ids that hold whole documents, packed by best-fit decreasing.

    `tokens` is a `TokenArray` or names token files, of which `split` chooses as for `read_records`. A list
    joins several, and `{path: weight}` mixes their rows.

    An item is a dict of `input_ids`, `labels` and `position_ids`. `overflow` says what becomes of a document
    that is longer than a row, and `counts` how often that happened. A row whose masks leave nothing to learn
    is left out. A batch also has its documents' boundaries, under the names that FlashAttention has in
    transformers. With `cu_seqlens`, an item or a batch has them as `cu_seqlens` and `max_seqlen` too.
    """

    __module__ = "flakemill"
    _with_unlabelled_rows: list[_Source] | None = None  # where that differs from `_sources`

    def __init__(
        self,
        tokens: StrPath | TokenArray | Sequence[StrPath | TokenArray] | Mapping[Any, float],
        seq_len: int,
        overflow: Literal["error", "truncate", "split", "drop"] = "error",
        *,
        split: str | None = None,
        config: str | None = None,
        pad_id: int | None = None,
        cu_seqlens: bool = False,
    ) -> None:
        self._seq_len, self._overflow = whole_number(seq_len, "seq_len", least=1), overflow
        if not isinstance(overflow, str) or overflow not in OVERFLOWS:
            raise InvalidValueError(f"overflow must be one of {', '.join(OVERFLOWS)}, not {overflow!r}")
        named = weighted_paths(tokens)
        sources = [
            [part for each in each_part(name) for part in _opened(each, split, config)] for name, _ in named
        ]
        parts = [part for source in sources for part in source]
        self._tokenizer = files.common_tokenizer([part for part in parts if isinstance(part, Pair)])
        self._weights = [weight for _, weight in named]
        whole = [self._source(each, name) for each, (name, _) in zip(sources, named, strict=True)]
        self._serve([self._labelled(each, name) for each, (name, _) in zip(whole, named, strict=True)])
        if any(map(operator.is_not, whole, self._sources)):
            self._with_unlabelled_rows = whole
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
        return _Source(plan, TokenRun(ids, sizes), TokenRun(masks, sizes, 1) if has_masks else None)

    def _labelled(self, source: _Source, name: object) -> _Source:
        if not source.masks or not (rows := unlabelled_rows(source.plan, source.masks)):
            return source
        if len(rows) == len(source.plan.bounds) - 1:
            cause = "its masks are all 0"
            if source.plan.counts["truncated"]:
                cause = f"seq_len={self._seq_len} cuts off all that its masks mark. Raise seq_len"
            raise InvalidValueError(f"no row of {name} has anything to learn, as {cause}")
        return source._replace(plan=without_rows(source.plan, rows, self._seq_len))

    def _serve(self, sources: list[_Source]) -> None:
        self._sources = sources
        self._lengths = [len(source.plan.bounds) - 1 for source in sources]
        self._counts = mixed_counts(self._lengths, self._weights)

    @property
    def counts(self) -> dict[str, int]:
        """What packing did, with each source of a mixture counted once.

        Of all `documents`, so many were `empty`, `truncated`, `split` or `dropped`. The rows hold `tokens`
        and `padding`, and `lost_tokens` are in no row.
        """
        counts = [source.plan.counts for source in self._sources]
        return {name: sum(each[name] for each in counts) for name in counts[0]}

    def documents(self, index: SupportsIndex) -> list[DocumentSpan]:
        """The documents of a row, in order: each one's `id`, `file`, `number`, `start` and `stop`."""
        which, number = source_of(row_number(index, len(self)), self._counts)
        plan, ids, _ = self._sources[which]
        return list(chain.from_iterable(map(ids.documents, *plan.row(number % self._lengths[which]))))

    def keep_apart(self, model: Any) -> None:
        """Make a causal model of transformers keep these rows' documents apart, or raise if it cannot.

        From now on the model gets the documents' boundaries, and no mask or cache that would join them,
        whatever made the batch. Calls without packed rows are as before. A few test documents are then run
        packed and alone, so call this on every rank, once the model is on its device.
        """
        attention.hook_model(model)
        # Low ids are ordinary tokens, where high ones may stand for an image.
        attention.check_model(model, int(np.clip(self[0]["input_ids"].max() + 1, 8, 1000)))

    def to_datasets(self) -> Any:
        """The rows as a `datasets.Dataset` for TRL's `SFTTrainer`, with `seq_lengths`. No token is copied.

        TRL must neither cut nor pack them again, so its `SFTConfig` needs `remove_unused_columns=False` and
        `dataset_kwargs={"skip_prepare_dataset": True}`. It refuses the dataset without them.
        """
        try:
            import datasets
        except ModuleNotFoundError:
            raise MissingPackageError("to_datasets needs a package: pip install datasets") from None
        return datasets.Dataset.from_dict({"row": np.arange(len(self))}).with_transform(self._for_trl)

    def _for_trl(self, numbers: Mapping[str, list[int]]) -> dict[str, list[Any]]:
        items = [self[row] for row in numbers["row"]]
        lengths = [np.diff(attention.edges_of(item["position_ids"][None])).tolist() for item in items]
        return {name: [item[name].tolist() for item in items] for name in _FIELDS} | {"seq_lengths": lengths}

    def __len__(self) -> int:
        attention.hook_calling_trainer()  # a Trainer asks for the length before it reads any row
        return sum(self._counts)

    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]:
        return self._joined([row_number(index, len(self))])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """How PyTorch's loader asks for a batch."""
        return packed_rows([self[index] for index in indices])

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
        batch, edges = self._joined(rows.tolist())
        batch |= {name: batch[name].reshape(len(rows), -1) for name in _FIELDS}
        return batch | attention.flash_arguments(edges)

    def _joined(self, rows: Sequence[int]) -> tuple[dict[str, Any], list[int]]:
        """The fields of these rows, end to end, and the edges of their segments."""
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
        return fields, edges

    def _identity(self) -> dict[str, Any]:
        parts = [part for _, *runs in self._sources for run in runs if run for part in run.parts]
        paths = [Path(part.prefix + files.BIN) for part in parts if isinstance(part, Pair)]
        arrays = [getattr(part, "ids", part) for part in parts if isinstance(part, TokenArray | np.ndarray)]
        plans = [list(map(np.asarray, source.plan[:3])) for source in self._sources]
        return {
            "tokenizer": self._tokenizer,
            "seq_len": self._seq_len,
            "overflow": self._overflow,
            "data": combined("packed", files_digest(paths), value_digest([arrays, plans]), *self._counts),
        }

    def _adopt_rows_of(self, saved: Mapping[str, Any]) -> bool:
        """Serve the rows with nothing to learn too, if a state of a release that did so counts on them."""
        if self._with_unlabelled_rows is None:
            return False
        earlier = copy(self)
        earlier._serve(self._with_unlabelled_rows)
        if is_its := earlier._identity().items() <= saved.items():
            self._serve(self._with_unlabelled_rows)
        return is_its


def _opened(tokens: object, split: str | None, config: str | None) -> list[Part]:
    if isinstance(tokens, JoinedTokenArray):  # whose `ids` would be a copy
        return list(tokens.pairs)
    if isinstance(tokens, TokenArray):
        return [tokens]
    if not isinstance(tokens, str | PathLike):
        raise InvalidTypeError(
            f"tokens must be a TokenArray, a path, a list of those or {{path: weight}}, not {tokens!r:.80}"
        )
    if not (pairs := find_pairs(tokens, split, config)):
        raise MissingFileError(f"{tokens} names no token files; TokenWriter makes them from text or chats")
    return list(pairs)


def _contents(part: Part) -> tuple[Any, Any, Any]:
    """The documents' lengths, their ids, and their masks if they have any."""
    if isinstance(part, Pair):
        mask: Any = files.read_mask(part)
        if mask and mask.dtype != np.uint8:  # written by another program, and rows take a byte for each flag
            mask = (mask.map_ids() != 0).view(np.uint8)
        return part.lengths(part.map_index()).copy(), part, mask
    return np.diff(part.offsets), part, None if part.masks is None else part.masks.ids


def _usual_pad_id(parts: list[Part]) -> int:
    """Any id that the model has will do, as nothing attends to padding or learns it."""
    for part in parts:
        meta = part.meta if isinstance(part, Pair) else {"pad_token_id": part.pad_id}
        for id_ in map(meta.get, ("pad_token_id", "eos_token_id")):
            if id_ is not None and id_ >= 0:
                return int(id_)
    return 0
