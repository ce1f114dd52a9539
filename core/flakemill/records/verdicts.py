"""What an operation says of a batch."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import filterfalse
from operator import length_hint
from typing import Any

from flakemill.errors import InvalidTypeError
from flakemill.formats.batch import Batch
from flakemill.formats.origins import describe, unpack, with_id
from flakemill.records.accounts.journal import DropDetails


class Verdicts:
    """An operation's verdicts on the rows of `batch`. A record is kept unless it is dropped."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.pass_key = ""  # from a reader: the part of a file, which counts once however often it is read
        self.drops: dict[int, DropDetails] = {}
        self.parts: dict[int, str] = {}  # the name that a kept record is counted under, if it has one
        self.side_counts: list[tuple[int, str, str, int]] = []
        self._undecided: tuple[Iterator[int], Decide, Callable[[Verdicts], None] | None] | None = None

    def drop(self, row: int, reason: str, value: float | str | None = None, other: int = 0) -> None:
        """The ledger gets the `value` that decided, or the `lasting_origin` of the `other` record."""
        self.drops[row] = reason, value, other

    def set(self, row: int, fields: Mapping[str, Any], without: str | None = None) -> None:
        """Give a record these fields, and take away the field `without`. A script's dict stays as it is."""
        records = self.batch.records()
        if not isinstance(records[row], Mapping):
            raise InvalidTypeError(f"{self.batch.place(row)} is {type(records[row]).__name__}, not a dict.")
        records[row] = {**records[row], **fields}
        records[row].pop(without, None)

    def count(self, row: int, kind: str, name: str, number: int = 1) -> None:
        """Count something in a record, beside `in`, `out` and `dropped`: for example "redacted", "email"."""
        self.side_counts.append((row, kind, name, number))

    def one_by_one(
        self, rows: Iterator[int], decide: "Decide", decide_all: "Callable[[Verdicts], None] | None" = None
    ) -> "Verdicts":
        """Leave each of the `rows` to `decide(verdicts, row, record)`, when the next operation asks for it.

        So a script's functions are called in the order in which a chain of plain generators would call them.
        """
        self._undecided = rows, decide, decide_all
        return self

    def outcome(self, at_once: bool) -> tuple[Batch, Iterator[int], list[int]]:
        """The batch that goes on and its rows, and the kept rows of this one, which may still grow."""
        kept: list[int] = []
        if self._undecided is not None:
            rows, decide, decide_all = self._undecided
            # Rows that know their number have been decided already.
            if decide_all is None or not (at_once or length_hint(rows)):
                return self.batch, self._deciding(rows, decide, kept), kept
            self.batch = self.batch.take(list(rows))
            if len(self.batch):
                decide_all(self)
        every = range(len(self.batch))
        kept += filterfalse(self.drops.__contains__, every) if self.drops else every
        return self.batch.take(kept), iter(range(len(kept))), kept

    def _deciding(self, rows: Iterable[int], decide: "Decide", kept: list[int]) -> Iterator[int]:
        records, drops = self.batch.records(), self.drops
        for row in rows:
            try:
                decide(self, row, records[row])
            except Exception as error:
                name_records(error, self.batch.origin(row))
                raise
            if row not in drops:
                kept.append(row)
                yield row


Decide = Callable[[Verdicts, int, Any], None]


def name_records(error: Exception, first: int, last: int | None = None) -> None:
    """Add to a traceback which records a script's function was given, by their packed origins."""
    if not str(error).startswith(describe(first)):
        until = "" if last in (None, first) else f" to {describe(last or 0)}"
        error.add_note(f"While processing {describe(first)}{until}".replace(" Record ", " record "))


def lasting_origin(batch: Batch, row: int) -> int:
    """A packed origin that tells which record it is after the batch is gone."""
    source, position, _ = unpack(origin := batch.origin(row))
    id = batch.id(row) if source.file is None else None
    return origin if id is None else with_id(position, id)


def lasting_origins(batch: Batch, rows: list[int]) -> list[int]:
    origins = list(map(batch.origins.__getitem__, rows))
    # A script's own records have the lowest origins.
    is_from_files = not rows or unpack(min(origins))[0].file is not None
    return origins if is_from_files else [lasting_origin(batch, row) for row in rows]
