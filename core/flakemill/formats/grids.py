"""Records from rows of cells, as CSV files and sheets have them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from flakemill.errors import FormatError
from flakemill.formats.headers import NUMBER, SampleRow, column_names, require_header, units_line
from flakemill.formats.names import Options, Record, Selection

_TOTALS = {
    spell(word) + end
    for word in ("total", "totals", "grand total", "sum")
    for spell in (str.lower, str.upper, str.title, str.capitalize)
    for end in ("", ":")
}


class BadRow(NamedTuple):
    reason: str
    detail: str


Rows = Iterator[tuple[int, list[Any] | BadRow]]  # each after its line, and none that is empty


def grid_records(
    where: str,
    titles: list[SampleRow],
    sample: list[SampleRow],
    rows: Rows,
    options: Options,
    selection: Selection,
) -> Iterator[tuple[int, Record]]:
    """`rows` and `sample` both start below the titles. `where` is such as "a.csv, line"."""
    if options.columns and tuple(sample[0].filled) != options.columns:
        names = dict(enumerate(options.columns))
    else:
        line, header = next(rows)
        if isinstance(header, BadRow):
            raise FormatError(f"{where} {line}: {header.detail}")
        names = column_names(sample)
        if not options.columns:
            require_header(where, titles, sample)
        rows = _without_remarks(rows, where, header, sample, is_confirmed=bool(options.columns))
    width, labels = max(names) + 1, list(names.values())
    takes_all = selection == Selection()
    for index, (line, cells) in enumerate(rows):
        if not (takes_all or selection.takes(index, line)):
            continue
        if isinstance(cells, BadRow):
            options.reject(f"{where} {line}", *cells, line)
        elif len(cells) == width == len(names):
            yield line, dict(zip(labels, cells))  # noqa: B905 (the keyword takes a third of the time)
        elif len(cells) >= width and not _filled([cell for at, cell in enumerate(cells) if at not in names]):
            yield line, {name: cells[at] for at, name in names.items()}
        else:
            detail = (
                f"{len(cells)} field(s), starting with {cells[0]!r:.40}, but the columns are {labels}. "
                "In CSV, a value that holds the delimiter needs quotes. If the file was misread, pass "
                "delimiter= or columns=."
            )
            options.reject(f"{where} {line}", "wrong number of fields", detail, line)


def _filled(cells: list[Any]) -> list[str]:
    return [text for cell in cells if cell is not None and (text := str(cell).strip())]


def _without_remarks(
    rows: Rows, where: str, header: list[Any], sample: list[SampleRow], *, is_confirmed: bool
) -> Rows:
    """A table may have units and a total, and files that were joined with `cat` have the header again."""
    names, first = _filled(header), min(column_names(sample))
    units, totals = (None, set()) if is_confirmed else (units_line(sample), _TOTALS)
    signs, total = {*header, *totals}, None  # a total is held back, as it is one only in the last row
    for row in rows:
        line, cells = row
        if total:
            yield total
            total = None
        if line == units:
            yield line, _remark("units")
        elif type(cells) is not list or first >= len(cells) or cells[first] not in signs:
            yield row
        elif (filled := _filled(cells)) == names:
            if len(names) == 1:
                yield row if is_confirmed else (line, _remark("the header again"))
        elif sorted(filled) == sorted(names):
            raise FormatError(
                f"{where} {line}: the header comes again in another order. Divide the file there."
            )
        elif cells[first] in totals and len(cells) > 1 and all(map(NUMBER.fullmatch, filled[1:])):
            total = row
        else:
            yield row
    if total:
        yield total[0], _remark("a total")


def _remark(what: str) -> BadRow:
    advice = "If it is a record, confirm the header by passing its names as columns=[...]."
    return BadRow("not a record", f"this row looks like {what}. {advice}")
