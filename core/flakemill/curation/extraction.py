"""`extract_text`."""

import ctypes
from collections.abc import Iterable
from functools import cache
from typing import TypeVar

from flakemill._optional import SELECTOLAX, missing, optional
from flakemill.curation._native import extractor
from flakemill.curation.scanning import check_arguments, check_field, scan
from flakemill.records.accounts.counts import OperationCounts
from flakemill.records.stream import Judging, Stream, batches_of
from flakemill.records.verdicts import Verdicts

T = TypeVar("T")


def extract_text(records: Iterable[T], key: str = "html", into: str = "text") -> Stream[T]:
    """Yield each record with its page's main text in the field `into`, in place of the HTML in `key`.

    Paragraphs, headings, lists, tables and code stay, and menus, notices and comments go. A page is dropped
    as `no text` if nothing is left, and as `too large`, `too deep` or `too complex` beyond the limits.
    """
    check_arguments(records, key)
    check_field(into, "into")
    functions = lexbor_functions()

    def run(records: Iterable[T]) -> Judging:
        kernel = extractor.Extractor(functions)
        for batch in batches_of(records):
            verdicts, outcomes = Verdicts(batch), scan(kernel, batch, key).tolist()
            texts = kernel.changes(range(len(batch)))
            for row, outcome in enumerate(outcomes):
                if reason := extractor.REASONS[outcome]:
                    verdicts.drop(row, reason)
                else:
                    verdicts.set(row, {into: texts[row]}, without=None if key == into else key)
            yield verdicts

    return Stream(run, OperationCounts("extract_text"), records)


@cache
def lexbor_functions() -> list[int]:
    """Their addresses. selectolax's own interface holds the GIL while it walks a tree, and has no limits."""
    need = "html", "extract_text"
    if optional("selectolax", *need).__version__ != SELECTOLAX:
        raise missing(*need)
    library = ctypes.CDLL(optional("selectolax.lexbor", *need).__file__)
    return [ctypes.cast(library[name], ctypes.c_void_p).value or 0 for name in extractor.LEXBOR_FUNCTIONS]
