"""`decontaminate`."""

import numbers
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from flakemill._arguments import whole_number
from flakemill.curation._native import kernels
from flakemill.curation.chats import chats_of, said_in, turns
from flakemill.curation.scanning import (
    check_arguments,
    checked,
    checked_strings,
    scan,
    scan_texts,
)
from flakemill.curation.short_items import Sums, WholeItems, is_commonplace, is_sum
from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.formats.origins import unpack
from flakemill.records.accounts.counts import OperationCounts
from flakemill.records.script_records import check_records
from flakemill.records.stream import Judging, Stream, batches_of, held_against
from flakemill.records.verdicts import Verdicts, lasting_origin

T = TypeVar("T")

_LARGEST_N = 2**31


class _Item(NamedTuple):
    text: str
    origin: int


def decontaminate(
    records: Iterable[T],
    against: Iterable[Any],
    key: str = "text",
    n: int = 13,
    *,
    coverage: float = 0,
    against_key: str | Iterable[str] | None = None,
    min_words: int | None = None,
) -> Stream[T]:
    """Yield the records whose text has no run of `n` words of an item, nor the whole of a shorter item.

    `against` holds the items: texts, or records with the field `against_key` (by default `key`), which may
    be several fields. Any of these fields may hold messages. Case, accents, punctuation and line breaks make
    no difference. With `coverage`, the runs in one text must cover that share of an item's words.

    An item such as "No." removes only a text that says nothing else. With `min_words`, shorter items are left
    out, and all others are looked for everywhere.
    """
    check_arguments(records, key)
    n = min(whole_number(n, "n", least=1), _LARGEST_N)
    if isinstance(coverage, bool) or not isinstance(coverage, numbers.Real) or not 0 <= float(coverage) <= 1:
        raise InvalidValueError(f"coverage must be a number from 0 to 1, not {coverage!r}.")
    least = 1 if min_words is None else whole_number(min_words, "min_words", least=1)
    items = list(_items(against, _fields(key if against_key is None else against_key)))
    kernel = kernels.Overlap([item.text.encode() for item in items], n, coverage)
    sizes = kernel.word_counts()
    if not any(sizes) or (least > 1 and max(sizes) < least):
        problem = f"has no item of {least} word{'s' * (least > 1)} or more" if items else "is empty"
        raise InvalidValueError(
            f"against= {problem}, so nothing would be removed. Check where it comes from."
        )
    short = {at: items[at].text for at, size in enumerate(sizes) if 0 < size < n}
    left_out = {at for at, size in enumerate(sizes) if least > 1 and size < least}
    whole = {at: text for at, text in short.items() if min_words is None and is_commonplace(text, sizes[at])}
    sums = {at: text for at, text in short.items() if is_sum(text) and not (at in whole or at in left_out)}
    if apart := {*left_out, *whole, *sums}:
        kernel = kernels.Overlap(
            [item.text.encode() * (at not in apart) for at, item in enumerate(items)], n, coverage
        )
    whole_items, sum_items = WholeItems(whole) if whole else None, Sums(sums, n) if sums else None

    def run(records: Iterable[T]) -> Judging:
        for batch in batches_of(records):
            verdicts, chats = Verdicts(batch), chats_of(batch, key)
            if chats is None:
                found = scan(kernel, batch, key)
                texts = openings = batch.texts(key) if whole or sums else []
            else:
                texts = ["\n".join(map(said_in, chat)) for chat in chats]
                found = scan_texts(kernel, checked_strings(texts, range(len(batch)), batch, key))
                openings = ["".join(turns(chat)[:1]) for chat in chats] if whole else []
            if sum_items:
                sum_items.mark(texts, found)
            if whole_items:
                whole_items.mark(openings, found)
            for row, item in enumerate(found.tolist()):
                if item >= 0:
                    verdicts.drop(row, "contaminated", other=items[item].origin)
            yield verdicts

    return Stream(run, OperationCounts("decontaminate"), records)


def _fields(names: str | Iterable[str]) -> list[str]:
    fields = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not fields or not all(isinstance(name, str) for name in fields):
        raise InvalidTypeError(f"against_key must be a field's name, or a list of names, not {names!r}.")
    return fields


def _items(against: Any, fields: list[str]) -> Iterator[_Item]:
    if hasattr(against, "to_pylist") and not hasattr(against, "schema"):  # an Arrow column
        against = against.to_pylist()
    check_records(against, "against")
    for batch in batches_of(held_against(against)):
        rows = []
        for row, item in enumerate([None] * len(batch) if batch.schema else batch.records()):
            if isinstance(item, str):
                text = checked(item, f"Item {unpack(batch.origin(row))[1]} of against=")
                yield _Item(text, batch.origin(row))
            else:
                rows.append(row)
        records = batch.take(rows)
        for field in fields:
            try:
                chats = chats_of(records, field) or [[text] for text in records.texts(field)]
                parts = [
                    checked_strings(texts, [row] * len(texts), records, field)
                    for row, texts in enumerate(map(turns, chats))
                ]
            except (InvalidTypeError, InvalidValueError) as error:
                raise type(error)(f"In against=, whose fields against_key= names: {error}") from None
            for row, texts in enumerate(parts):
                yield from (_Item(text, lasting_origin(records, row)) for text in texts)
