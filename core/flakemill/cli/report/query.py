"""Printing the rows of a query, as they come."""

import json
import re
import sys
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from rich.cells import cell_len
from rich.text import Text

from flakemill.cli.report.terminal import padded
from flakemill.host import output
from flakemill.host.inspection.value_text import clipped
from flakemill.host.output import one_line

_ON_A_TERMINAL, _WIDEST = 100, 80
_AT_ONCE = 1024
_NUMBER = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)")


def _rows(relation: Any) -> Iterator[list[str | None]]:
    for batch in relation.to_arrow_reader(_AT_ONCE):
        yield from map(list, zip(*(column.to_pylist() for column in batch.columns), strict=True))


def print_table(relation: Any) -> None:
    """A terminal gets the first rows, and the start of a long value. Anything else gets it all."""
    is_terminal = sys.stdout.isatty()
    texts = relation.project(", ".join(f"#{place}::VARCHAR" for place in range(1, len(relation.columns) + 1)))

    def shown(value: str | None) -> str:
        text = "NULL" if value is None else value
        return one_line(clipped(text, width=_WIDEST) if is_terminal else text)

    rows = (list(map(shown, row)) for row in _rows(texts))
    heads, first = list(map(shown, relation.columns)), list(islice(rows, _ON_A_TERMINAL))
    widths = [min(max(map(cell_len, column)), _WIDEST + 1) for column in zip(heads, *first, strict=True)]
    to_the_right = [bool(_NUMBER.fullmatch(str(kind))) for kind in relation.types]

    output.stdout.print(Text(padded(heads, widths, to_the_right), "bold"))
    for row in first if is_terminal else chain(first, rows):
        print(padded(row, widths, to_the_right))
    if is_terminal and next(rows, None):
        output.note(f"These are the first {_ON_A_TERMINAL} rows. A pipe or --json gets them all.")


def print_rows_as_json(relation: Any) -> None:
    rows = _rows(relation.query("__rows", "SELECT to_json(__rows) FROM __rows"))
    # DuckDB writes NaN, which is no JSON, and leaves some characters that a terminal acts on.
    output.print_json_list(json.loads(str(text), parse_constant=str) for (text,) in rows)
    print()
