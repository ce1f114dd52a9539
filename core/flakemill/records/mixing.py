"""`mix`: weighted fair queueing over sources of records."""

import hashlib
import math
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import count
from typing import Any, Literal, TypeVar

import msgspec

from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.formats.arrow_types.features import LabelCheck
from flakemill.formats.arrow_types.field_names import COLUMNS
from flakemill.formats.spool import Spool
from flakemill.formats.values import snapshot
from flakemill.records.accounts.counts import OperationCounts
from flakemill.records.cleaning import exact
from flakemill.records.keys import seed_bytes
from flakemill.records.script_records import check_records, gathered
from flakemill.records.stream import Judging, Stream, can_restart, passages_of, restart
from flakemill.records.verdicts import Verdicts, name_records

T = TypeVar("T")
_Size = Callable[[Any], float] | None
_Item = tuple[Any, int]  # a record and its packed origin


def mix(
    sources: Sequence[Iterable[T]] | Mapping[str, Iterable[T]],
    weights: Sequence[float] | Mapping[str, float],
    seed: int = 0,
    size: Callable[[T], float] | None = None,
    on_exhausted: Literal["stop", "repeat", "drain"] = "stop",
) -> Stream[T]:
    """Interleave sources, so that in every prefix each is within one record of its share.

    Shares are counted in records, or in `size(record)`. When a source runs out, "stop" ends the mix,
    "drain" goes on with the others, and "repeat" starts it again until every source has been seen whole.
    """
    if on_exhausted not in ("stop", "repeat", "drain"):
        raise InvalidValueError(f'on_exhausted must be "stop", "repeat" or "drain", not {on_exhausted!r}.')
    if size is not None and not callable(size):
        raise InvalidTypeError(
            f"size must be a function of a record, not {size!r}. To end early, use islice."
        )
    named = _named(sources, "sources")
    for name, records in named.items():
        check_records(records, f"Source {name}")
    shares = _whole_weights(list(named), weights)
    salt = b"mix:" + seed_bytes(seed)

    def run(*inputs: Iterable[T]) -> Judging:
        served = ""

        def items(turns: Iterator[_Turn]) -> Iterator[_Item]:
            nonlocal served
            for turn in turns:
                served = turn.queue.name
                yield turn.item

        def note_source(verdicts: Verdicts, row: int, _: object) -> None:
            verdicts.parts[row] = served

        with ExitStack() as spools:
            queues, labels = [], LabelCheck()
            for name, records in zip(named, inputs, strict=True):
                if shares[name]:
                    read = partial(_items, labels=labels, name=name)
                    passes = (
                        _passes(read, records, spools) if on_exhausted == "repeat" else iter([read(records)])
                    )
                    queues.append(_Queue(name, shares[name], passes, size))
            turns = _jittered(_turns(queues, on_exhausted), _coins(salt))
            for batch, rows in gathered(items(turns), may_change=False):
                yield Verdicts(batch).one_by_one(rows, note_source)

    return Stream(run, OperationCounts("mix", shown=[("parts", name) for name in named]), *named.values())


def _named(items: Any, what: str) -> dict[str, Any]:
    if isinstance(items, str) or not isinstance(items, Iterable):
        raise InvalidTypeError(f"{what} must be a list or a dict, not {type(items).__name__}.")
    return {
        str(name): item for name, item in (items.items() if isinstance(items, Mapping) else enumerate(items))
    }


def _whole_weights(names: list[str], weights: Any) -> dict[str, int]:
    given = _named(weights, "weights")
    if not isinstance(weights, Mapping) and len(given) == len(names):
        given = dict(zip(names, given.values(), strict=True))
    if set(given) != set(names):
        raise InvalidValueError(
            f"weights must have one entry for each source: got {list(given)} for {names}."
        )
    shares = {name: exact(given[name], f"The weight of source {name}") for name in names}
    if not any(shares.values()):
        raise InvalidValueError("mix needs a source with a weight above zero.")
    scale = math.lcm(*(share.denominator for share in shares.values()))
    return {name: int(share * scale) for name, share in shares.items()}


def _items(records: Iterable[Any], labels: LabelCheck, name: str) -> Iterator[_Item]:
    """Records that are safe to keep while the source goes on."""
    may_change = not isinstance(records, list | tuple)
    for batch, rows in passages_of(records):
        labels.add(batch.schema, f"source {name}")
        values, origins = batch.records(), batch.origins
        for row in rows:
            yield snapshot(values[row]) if may_change else values[row], origins[row]


def _passes(
    read: Callable[[Iterable[Any]], Iterator[_Item]], records: Iterable[Any], spools: ExitStack
) -> Iterator[Iterator[_Item]]:
    """The same records, again and again. What can be read only once is kept on disk."""
    if can_restart(records):
        yield read(records)
        while True:
            yield read(restart(records))
    spool = spools.enter_context(Spool())

    def copying() -> Iterator[_Item]:
        for record, origin in read(records):
            # Pickling would make new keys, and a column's own key is what tells its type.
            keys = [id(key) if id(key) in COLUMNS else None for key in record] if type(record) is dict else []
            spool.append((record, keys if any(keys) else None, origin))
            yield record, origin

    def copied() -> Iterator[_Item]:
        for record, keys, origin in spool:
            if keys:
                fields = zip(keys, record.items(), strict=True)
                record = {COLUMNS[key].key if key else name: value for key, (name, value) in fields}
            yield record, origin

    yield copying()
    while True:
        yield copied()


class _Queue:
    """A source, read one record ahead."""

    def __init__(self, name: str, weight: int, passes: Iterator[Iterator[_Item]], measure: _Size) -> None:
        self.name, self.weight, self._passes, self._measure = name, weight, passes, measure
        self.item: _Item
        self.given: float = 0
        self.size: float = 1
        self.seen_whole = self.empty = self._has_size = False
        self._items = next(passes)
        self.advance()
        if self.empty:
            raise InvalidValueError(
                f"Source {name} is empty, so it cannot have its share. Check where it comes from, or give it "
                "the weight 0."
            )

    def advance(self) -> None:
        for item in self._items:
            self.item = item
            if self._measure:
                try:
                    self.size = self._checked(self._measure(item[0]))
                except Exception as error:
                    name_records(error, item[1])
                    raise
            self._has_size |= self.size > 0
            return
        self.seen_whole = True
        again = next(self._passes, None)
        if again is None:
            self.empty = True
        elif self._has_size:
            self._items, self._has_size = again, False
            self.advance()
        else:
            raise InvalidValueError(
                f"Source {self.name} is empty or of size 0, so repeating cannot fill its share."
            )

    def _checked(self, size: object) -> float:
        if not isinstance(size, numbers.Real) or not 0 <= float(size) < math.inf:
            raise InvalidValueError(
                f"size gave {size!r} for source {self.name}. It must be a number, zero or more."
            )
        return int(size) if isinstance(size, numbers.Integral) else float(size)


class _Turn(msgspec.Struct, gc=False):  # much quicker to make than a NamedTuple
    queue: _Queue
    item: _Item
    size: float
    round: list[_Queue]  # the sources that share the stream at this point
    whole: int  # the sum of their weights


def _turns(queues: list[_Queue], on_exhausted: str) -> Iterator[_Turn]:
    """Of the sources that are not ahead of their share, serve the one whose next record is due first."""
    total: float = 0
    whole = sum(queue.weight for queue in queues)

    def urgency(queue: _Queue) -> tuple[bool, float, bool]:
        is_ahead = queue.given * whole > queue.weight * total
        return is_ahead, (queue.given + queue.size) / queue.weight, queue.empty

    while True:
        due = min(queues, key=urgency)
        if due.empty:
            return
        yield _Turn(due, due.item, due.size, queues, whole)
        due.given += due.size
        total += due.size
        due.advance()
        if due.seen_whole and all(queue.seen_whole for queue in queues):
            return
        if due.empty and on_exhausted == "drain":
            queues = [queue for queue in queues if queue is not due]
            total, whole = 0, whole - due.weight
            for queue in queues:
                queue.given = 0


def _jittered(turns: Iterator[_Turn], coins: Iterator[int]) -> Iterator[_Turn]:
    """Let a record overtake the one before it on a coin's toss, where the shares still hold."""
    held = next(turns)
    largest = held.size
    for turn in turns:
        largest = max(largest, turn.size)
        if next(coins) and _may_overtake(turn, held, largest):
            yield turn
        else:
            yield held
            held = turn
    yield held


def _may_overtake(turn: _Turn, held: _Turn, largest: float) -> bool:
    if turn.queue is held.queue or turn.round is not held.round:
        return False
    given = {queue: queue.given for queue in turn.round}
    given[held.queue] -= held.size
    given[turn.queue] += turn.size
    total, whole = sum(given.values()), turn.whole
    return max([abs(amount * whole - it.weight * total) for it, amount in given.items()]) < largest * whole


def _coins(salt: bytes) -> Iterator[int]:
    for block in count():
        bits = int.from_bytes(hashlib.sha256(b"%b%d" % (salt, block)).digest())
        for place in range(256):
            yield bits >> place & 1
