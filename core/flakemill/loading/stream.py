"""Windows of tokens from text that is read once, in order."""

import sys
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from flakemill._arguments import whole_number
from flakemill._files import StrPath
from flakemill._permutation import shuffled_range
from flakemill.errors import InvalidValueError
from flakemill.loading.callers import calling_frame
from flakemill.loading.epochs import Epochs, warning_if_empty
from flakemill.loading.identity import combined, files_digest
from flakemill.loading.ranks import checked_ranks, get_world_size, process_group
from flakemill.loading.texts import Texts
from flakemill.loading.windows import Arrays, Item, as_columns, as_items, too_short
from flakemill.tokens.encoding import Encoder, checked_tokenizer, eos_to_append, with_eos

# Documents are shuffled within a block, so saved states depend on these two limits.
BLOCK_CHARACTERS, BLOCK_DOCUMENTS = 1 << 20, 1 << 13

BlockStart = tuple[int, int]  # a file's place in the epoch's order, and the line before it
Position = tuple[int, ...]  # a block's start, and the tokens used since


class StreamingTokenDataset:
    """Windows of `seq_len` ids from the documents of JSON Lines shards, joined by eos, in constant memory.

    A folder, a `Result` or a glob with several splits needs `split`, as for `read_records`.

    The job has one sequence of windows, dealt to its ranks in turn, so each rank reads all the text. All get
    as many, so that none waits in a collective: the last round repeats its windows until it is full, or
    `drop_last` leaves it out. With `exact`, for evaluation, each window comes once, and some ranks may get
    one fewer. Under accelerate, and so under a `Trainer`, the dealing is left to that. `shuffle`, which
    giving a `seed` implies, orders the shards, and the documents within about a megabyte, by seed and epoch.
    """

    __module__ = "flakemill"
    _START: Position = (0, 0, 0)
    _exact = False  # which stored pickles lack

    def __init__(
        self,
        path: StrPath | Sequence[StrPath],
        tokenizer: Encoder,
        seq_len: int = 512,
        *,
        split: str | None = None,
        config: str | None = None,
        targets: bool = False,
        field: str = "text",
        encoding: str | None = None,
        shuffle: bool | None = None,
        seed: int | None = None,
        drop_last: bool = False,
        exact: bool = False,
        num_replicas: int | None = None,
        rank: int | None = None,
    ) -> None:
        self._seq_len, self._targets = whole_number(seq_len, "seq_len", least=1), bool(targets)
        self._tokenizer = checked_tokenizer(tokenizer)
        self._eos = eos_to_append(tokenizer, "give it one, as documents are joined by it")
        self._shuffle = seed is not None if shuffle is None else bool(shuffle)
        self._seed = 0 if seed is None else whole_number(seed, "seed", least=0)
        if exact and drop_last:
            raise InvalidValueError("exact=True gives every window, so drop_last must be False")
        self._drop_last, self._exact = bool(drop_last), bool(exact)
        checked_ranks(num_replicas, rank)
        self._ranks = num_replicas, rank  # None is looked up at each pass, as the job may not have started
        self._path, self._texts = path, Texts.find(path, field, encoding, "jsonl", split, config)
        self._epochs = Epochs()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # PyTorch tells streams by isinstance, which asks for this attribute first. Registering here works
        # whether torch is imported before or after us, and never imports it.
        if iterable := getattr(sys.modules.get("torch.utils.data"), "IterableDataset", None):
            iterable.register(StreamingTokenDataset)
        return type(self)

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker has no process group to ask for its rank."""
        return vars(self) | ({"_ranks": self._share()} if process_group() else {})

    def _share(self) -> tuple[int, int]:
        """The number of ranks to deal the windows to, and this one's."""
        if get_world_size() == 1 or not calling_frame("accelerate.data_loader"):
            return checked_ranks(*self._ranks)
        if self._ranks[0] not in (None, 1):
            raise InvalidValueError(
                "accelerate divides a stream among the ranks itself, and dividing it twice would lose "
                "windows; leave out num_replicas and rank"
            )
        return 1, 0

    def __repr__(self) -> str:
        return f"<StreamingTokenDataset of {len(self._texts.files):,} files, seq_len={self._seq_len}>"

    def set_epoch(self, epoch: int) -> None:
        """Use this epoch's order from the next pass on."""
        self._epochs.choose(epoch)

    def __iter__(self) -> Iterator[Item]:
        """This rank's items or, in a worker of PyTorch's loader, that worker's share of them."""
        torch_data = sys.modules.get("torch.utils.data")
        info = torch_data and torch_data.get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        batches = warning_if_empty(
            self._batches(self._epochs.number, self._START, 16 * workers),
            "the stream has fewer windows than the job has ranks; lower seq_len",
        )
        if info:  # `set_epoch` does not reach the copy in a persistent worker
            self._epochs.number += 1
        return (item for columns, _ in batches for item in as_items(columns)[worker::workers])

    def _batches(
        self,
        epoch: int,
        position: Position,
        size: int,
        *,
        drop_last: bool = False,
        threads: int = 1,
        as_rank: int | None = None,
    ) -> Iterator[tuple[Arrays, Position]]:
        """This rank's batches, each with the job's position after it, which is the same on every rank."""
        ranks, rank = self._share()
        rank = rank if as_rank is None else as_rank
        width, step = self._seq_len + self._targets, size * ranks * self._seq_len
        starts = np.arange(rank, size * ranks, ranks) * self._seq_len
        tokens = _Tokens(self._blocks(epoch, *position[:2], threads=threads), position)
        while len(ids := tokens.peek(step + self._targets)) == step + self._targets:
            yield as_columns(sliding_window_view(ids, width)[starts], self._targets), tokens.advance(step)
        left = max(len(ids) - self._targets, 0) // self._seq_len
        if not left and position == tokens.advance(0) == self._START:
            raise too_short(self._path, len(ids), width)
        if drop_last:
            return
        spare = left % ranks  # the windows of a last round that is not full
        starts = starts[starts < (left - spare * self._drop_last) * self._seq_len]
        if 0 < spare <= rank and not (self._drop_last or self._exact):
            starts = np.append(starts, (left - spare + rank % spare) * self._seq_len)
        if len(starts):
            windows = sliding_window_view(ids, width)[starts]
            yield as_columns(windows, self._targets), (len(self._texts.files), 0, 0)

    def _blocks(
        self, epoch: int, first: int, after: int, *, threads: int
    ) -> Iterator[tuple[BlockStart, NDArray[Any]]]:
        for mark, texts in self._text_blocks(epoch, first, after):
            if self._shuffle:
                texts = [texts[index] for index in shuffled_range(len(texts), self._seed, epoch, *mark)]
            encoded = self._tokenizer.encode_batch(texts, allow_special=False, threads=threads)
            yield mark, with_eos(encoded, self._eos)[0]

    def _text_blocks(self, epoch: int, first: int, after: int) -> Iterator[tuple[BlockStart, list[str]]]:
        files = len(self._texts.files)
        order = shuffled_range(files, self._seed, epoch) if self._shuffle else range(files)
        mark, texts, characters = (first, after), [], 0
        for place, file in zip(count(first), order[first:]):
            for line, text, _ in self._texts.read(file, after if place == first else 0):
                texts.append(text)
                characters += len(text)
                if characters >= BLOCK_CHARACTERS or len(texts) >= BLOCK_DOCUMENTS:
                    yield mark, texts
                    mark, texts, characters = (place, line), [], 0
        if texts:
            yield mark, texts

    def _identity(self) -> dict[str, Any]:
        texts = self._texts
        return {
            "tokenizer": self._tokenizer.fingerprint,
            "seq_len": self._seq_len,
            "targets": self._targets,
            "data": combined(
                "stream", files_digest(texts.files), texts.field, texts.encoding, *texts.formats
            ),
            "shuffle": self._shuffle,
            "seed": self._seed if self._shuffle else None,
        }


class _Tokens:
    """Blocks of tokens as one sequence, read from a position on."""

    def __init__(self, blocks: Iterator[tuple[BlockStart, NDArray[Any]]], position: Position) -> None:
        self._blocks = blocks
        self._unused: NDArray[Any] = np.empty(0, np.uint16)
        # Both count from the first block's start, as does the number beside each mark.
        self._read, self._used = 0, position[2]
        self._marks = deque([(0, (position[0], position[1]))])

    def peek(self, wanted: int) -> NDArray[Any]:
        """The next `wanted` tokens, or all that are left."""
        pieces = [self._unused]
        while self._read - self._used < wanted and (block := next(self._blocks, None)):
            mark, ids = block
            self._marks.append((self._read, mark))
            pieces.append(ids[max(self._used - self._read, 0) :])
            self._read += len(ids)
        if len(pieces) > 1:
            self._unused = np.concatenate(pieces)
        return self._unused[:wanted]

    def advance(self, tokens: int) -> Position:
        self._unused, self._used = self._unused[tokens:], self._used + tokens
        while len(self._marks) > 1 and self._marks[1][0] <= self._used:
            self._marks.popleft()
        start, mark = self._marks[0]
        return *mark, self._used - start
