"""`decontaminate`."""

import numbers
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from flakemill._arguments import whole_number
from flakemill.curation._native import kernels
from flakemill.curation.scanning import check_arguments, checked, scan, strings_of
from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.formats.names import warn
from flakemill.formats.origins import unpack
from flakemill.records.accounts.counts import OperationCounts
from flakemill.records.script_records import check_records
from flakemill.records.stream import Judging, Stream, batches_of
from flakemill.records.verdicts import Verdicts, lasting_origin

T = TypeVar("T")

_FEW_WORDS = 4  # an item with fewer is in many texts by chance
_LARGEST_N = 2**31


class _Item(NamedTuple):
    text: bytes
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
    be several fields. Case, accents, punctuation and line breaks make no difference. With `coverage`, the
    runs in one text must cover that share of an item's words. Items under `min_words` are left out.
    """
    check_arguments(records, key)
    n = min(whole_number(n, "n", least=1), _LARGEST_N)
    if isinstance(coverage, bool) or not isinstance(coverage, numbers.Real) or not 0 <= float(coverage) <= 1:
        raise InvalidValueError(f"coverage must be a number from 0 to 1, not {coverage!r}.")
    least = 1 if min_words is None else whole_number(min_words, "min_words", least=1)
    items = list(_items(against, _fields(key if against_key is None else against_key)))
    kernel = kernels.Overlap([item.text for item in items], n, coverage)
    sizes = kernel.word_counts()
    if max(sizes, default=0) < least:
        problem = f"has no item of {least} word{'s' * (least > 1)} or more" if items else "is empty"
        raise InvalidValueError(
            f"against= {problem}, so nothing would be removed. Check where it comes from."
        )
    if any(0 < size < least for size in sizes):
        texts = [item.text * (size >= least) for item, size in zip(items, sizes, strict=True)]
        kernel = kernels.Overlap(texts, n, coverage)

    def run(records: Iterable[T]) -> Judging:
        may_warn = min_words is None
        for batch in batches_of(records):
            verdicts = Verdicts(batch)
            for row, found in enumerate(scan(kernel, batch, key).tolist()):
                if found < 0:
                    continue
                verdicts.drop(row, "contaminated", other=items[found].origin)
                if may_warn and sizes[found] < min(n, _FEW_WORDS):
                    may_warn = False
                    _, position, *_ = unpack(items[found].origin)
                    warn(
                        f"Item {position} of against= is just "
                        f"{items[found].text.decode()!r:.60}, and removes every text that has those words. "
                        f"Pass min_words={_FEW_WORDS} to leave out such items, or min_words=1 to keep them."
                    )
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
    for batch in batches_of(against):
        rows = []
        for row, item in enumerate([None] * len(batch) if batch.schema else batch.records()):
            if isinstance(item, str):
                text = checked(item, f"Item {unpack(batch.origin(row))[1]} of against=")
                yield _Item(text.encode(), batch.origin(row))
            else:
                rows.append(row)
        records = batch.take(rows)
        for field in fields:
            try:
                texts = strings_of(records, field)
            except (InvalidTypeError, InvalidValueError) as error:
                raise type(error)(f"In against=, whose fields against_key= names: {error}") from None
            for row, text in enumerate(texts):
                yield _Item(text.encode(), lasting_origin(records, row))
