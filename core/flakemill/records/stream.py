"""The iterator that the public functions return, and the batches behind any records.

An operation is a generator that takes its inputs and yields `Verdicts`:

    def run(records):
        for batch in batches_of(records):
            verdicts = Verdicts(batch)
            for row, text in enumerate(batch.texts("text")):
                if not text:
                    verdicts.drop(row, "empty")
            yield verdicts

    return Stream(run, OperationCounts("keep_filled"), records)

What it remembers belongs inside the generator, since `mix` may run it again.
"""

import dis
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from types import FrameType
from typing import Any, Generic, TypeVar

from flakemill.errors import InvalidValueError
from flakemill.formats.batch import Batch
from flakemill.records import script_records
from flakemill.records.accounts.counts import OperationCounts
from flakemill.records.accounts.passes import AGAINST, Counts
from flakemill.records.driver import Driver, Passage
from flakemill.records.verdicts import Decide, Verdicts

T = TypeVar("T")
Judging = Generator[Verdicts, None, None]


class Stream(Generic[T]):
    """An iterator whose `counts` say what it has taken in, passed on and dropped so far."""

    def __init__(self, run: Callable[..., Judging], counts: OperationCounts, *inputs: Iterable[Any]) -> None:
        self._run, self._inputs = run, inputs
        self._driver = Driver(run(*inputs), counts)
        self._records: Iterator[T] = script_records.hand_out(self._driver.passages())
        self._is_spent = False  # the script has come to its end, or an operation has taken it over
        self._loop: tuple[object, int] = (None, 0)  # where the script's last loop began, and after how many
        self._is_taken_in_pieces = False

    def __iter__(self) -> "Stream[T]":
        caller, given = sys._getframe().f_back, self.counts["out"]
        place = caller and (caller.f_code, caller.f_lineno)
        last_place, before = self._loop
        self._loop = place, given
        if not self._is_spent:
            self._is_taken_in_pieces |= place == last_place and given > before
        # A loop that takes a piece at a time comes back once after the last piece, and means no harm.
        elif given == before or not (self._is_taken_in_pieces or _calls_islice(caller)):
            self._refuse_second_reading()
        return self

    def __next__(self) -> T:
        try:
            return next(self._records)
        except BaseException:
            # A generator expression calls `iter` when it is made, which may be before another has run.
            if self._is_spent and (caller := sys._getframe().f_back) and caller.f_locals.get(".0") is self:
                self._refuse_second_reading()
            self._is_spent = True
            raise

    def __repr__(self) -> str:
        return f"<iterator of records: {self.counts}>"

    @property
    def counts(self) -> Counts:
        self._driver.count_so_far()
        return self._driver.counts.summary()

    def close(self) -> None:
        """Stop early, and close any file that is being read."""
        self._driver.close()
        self._records = iter(())
        for source in self._inputs:
            if isinstance(source, Stream):
                source.close()

    def _take_over(self, at_once: bool) -> Iterator[Passage]:
        """For an operation, which may read ahead, so that nobody else can have the rest."""
        if self._is_spent:
            self._refuse_second_reading()
        self._is_spent, self._records = True, _refusing(self._driver.counts.operation)
        return self._driver.passages(at_once)

    def _refuse_second_reading(self) -> None:
        if self.counts["out"] or not self._driver.is_finished:
            raise _second_reading(self._driver.counts.operation)
        self._records = iter(())  # there never were any


def _second_reading(operation: str) -> InvalidValueError:
    return InvalidValueError(
        f"The records of {operation}() have been read already, and a stream can be read only once. Make the "
        "calls again, from read_records on, or keep the records in a list."
    )


def _refusing(operation: str) -> Iterator[Any]:
    raise _second_reading(operation)
    yield


def _calls_islice(frame: FrameType | None) -> bool:
    """Nothing else tells `islice(stream, n)` whose first piece was the last from a second `list(stream)`."""
    return frame is not None and any(
        step.argval == "islice" and step.positions and step.positions.lineno == frame.f_lineno
        for step in dis.get_instructions(frame.f_code)
    )


def passages_of(records: Iterable[Any], at_once: bool = False) -> Iterator[Passage]:
    """`at_once` promises that no script's code runs while the rows of one passage are taken."""
    return records._take_over(at_once) if isinstance(records, Stream) else script_records.passages_of(records)


def batches_of(records: Iterable[Any]) -> Iterator[Batch]:
    """A stream, an Arrow table or any iterable, a few megabytes at a time. No batch is empty."""
    for batch, coming in passages_of(records, at_once=True):
        rows: list[int] = []
        try:
            rows.extend(coming)
        except Exception:
            if rows:  # the records before a bad one still go on
                yield batch.take(rows)
            raise
        if rows:
            yield batch.take(rows)


def each_record(
    records: Iterable[Any], decide: Decide, decide_all: Callable[[Verdicts], None] | None = None
) -> Judging:
    """For an operation that calls a script's function: `decide(verdicts, row, record)` for each record.

    `decide_all` is a faster way to the same verdicts, for where no script could tell the difference.
    """
    for batch, rows in passages_of(records):
        yield Verdicts(batch).one_by_one(rows, decide, decide_all)


def held_against(records: Iterable[T]) -> Stream[T]:
    """Records that are read only to compare others with, and so are not missed in what a step writes."""
    _mark_readers(records)
    return Stream(
        lambda records: (Verdicts(it) for it in batches_of(records)), OperationCounts(AGAINST), records
    )


def _mark_readers(records: Iterable[Any]) -> None:
    """So that a list or a test set is not counted into the data that the step reads."""
    if isinstance(records, Stream) and not records.counts["in"]:
        if not records._inputs:
            records._driver.counts.label = AGAINST
        for source in records._inputs:
            _mark_readers(source)


def schema_of(records: Any) -> Any:
    """The Arrow schema of the first table behind `records`, or None. A file's is known once it is read."""
    if not isinstance(records, Stream):
        return script_records.schema_of(records)
    return schema_of(records._inputs[0]) if records._inputs else records._driver.schema


def can_restart(records: Iterable[Any]) -> bool:
    if isinstance(records, Stream):
        return not records.counts["in"] and all(map(can_restart, records._inputs))
    return not isinstance(records, Iterator) and not script_records.is_arrow(records, "RecordBatchReader")


def restart(records: Iterable[T]) -> Iterable[T]:
    """The same records from their start. The first pass has counted them, so this one does not."""
    if isinstance(records, Stream):
        return Stream(records._run, OperationCounts("", shared=False), *map(restart, records._inputs))
    return records
