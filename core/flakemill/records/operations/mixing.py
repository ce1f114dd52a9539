"""`mix`: weighted fair queueing over sources of records."""

import hashlib
import math
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import count
from typing import Any, Literal, NamedTuple, TypeVar

from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.records.counts import Tally
from flakemill.records.loops import Rows
from flakemill.records.operations.cleaning import exact
from flakemill.records.operations.keys import seed_bytes
from flakemill.records.rows import Row, Source
from flakemill.records.spool import Spool
from flakemill.records.stream import Stream, can_restart, check_records, restart, rows_of

T = TypeVar("T")
_Size = Callable[[Any], float] | None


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

    def run(tally: Tally, *inputs: Iterable[T]) -> Rows:
        with ExitStack() as spools:
            queues = []
            for name, records in zip(named, inputs, strict=True):
                tally.add("parts", name, 0)
                if shares[name]:
                    passes = (
                        _passes(records, spools) if on_exhausted == "repeat" else iter([rows_of(records)])
                    )
                    queues.append(_Queue(name, shares[name], passes, size))
            for turn in _jittered(_turns(queues, on_exhausted), _coins(salt)):
                tally.meter("parts", turn.queue.name).add(turn.row)
                yield turn.row

    return Stream(run, Tally("mix"), *named.values())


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


def _passes(records: Iterable[Any], spools: ExitStack) -> Iterator[Iterable[Row]]:
    """The same rows, again and again. What can be read only once is kept on disk."""
    if can_restart(records):
        yield rows_of(records)
        while True:
            yield rows_of(restart(records))
    spool = spools.enter_context(Spool())
    sources: dict[int, Source] = {}

    def copying() -> Rows:
        for row in rows_of(records):
            sources[row.source.identity] = row.source
            spool.append((row.value(), row.source.identity, row.position))
            yield row

    yield copying()
    while True:
        yield (sources[identity].row(value, position) for value, identity, position in spool)


class _Queue:
    """A source, read one record ahead."""

    def __init__(self, name: str, weight: int, passes: Iterator[Iterable[Row]], measure: _Size) -> None:
        self.name, self.weight, self._passes, self._measure = name, weight, passes, measure
        self.row: Row
        self.given: float = 0
        self.size: float = 1
        self.seen_whole = self.empty = self._has_size = False
        self._rows = iter(next(passes))
        self.advance()

    def advance(self) -> None:
        for row in self._rows:
            self.row = row.held()
            if self._measure:
                self.size = self._checked(self._measure(self.row.value()))
            self._has_size |= self.size > 0
            return
        self.seen_whole = True
        again = next(self._passes, None)
        if again is None:
            self.empty = True
        elif self._has_size:
            self._rows, self._has_size = iter(again), False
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


class _Turn(NamedTuple):
    queue: _Queue
    row: Row
    size: float
    round: list[_Queue]  # the sources that share the stream at this point


def _turns(queues: list[_Queue], on_exhausted: str) -> Iterator[_Turn]:
    """Of the sources that are not ahead of their share, serve the one whose next record is due first."""
    total: float = 0
    whole = sum(queue.weight for queue in queues)
    while not all(queue.seen_whole for queue in queues):
        if on_exhausted == "drain" and any(queue.empty for queue in queues):
            queues = [queue for queue in queues if not queue.empty]
            total, whole = 0, sum(queue.weight for queue in queues)
            for queue in queues:
                queue.given = 0
        due = min(
            queues, key=lambda q: (q.given * whole > q.weight * total, (q.given + q.size) / q.weight, q.empty)
        )
        if due.empty:
            return
        yield _Turn(due, due.row, due.size, queues)
        due.given += due.size
        total += due.size
        due.advance()


def _jittered(turns: Iterator[_Turn], coins: Iterator[int]) -> Iterator[_Turn]:
    """Let a record overtake the one before it on a coin's toss, where the shares still hold."""
    held = next(turns, None)
    if held is None:
        return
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
    total, whole = sum(given.values()), sum(queue.weight for queue in given)
    return all(
        abs(amount * whole - queue.weight * total) < largest * whole for queue, amount in given.items()
    )


def _coins(salt: bytes) -> Iterator[int]:
    for block in count():
        bits = int.from_bytes(hashlib.sha256(b"%b%d" % (salt, block)).digest())
        for place in range(256):
            yield bits >> place & 1
