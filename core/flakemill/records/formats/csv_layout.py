"""How a CSV or TSV file is laid out: its delimiter, its quoting, and where its header is."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from typing import Any

from flakemill.errors import FormatError
from flakemill.records.formats.names import Options, warn
from flakemill.records.formats.text import LONGEST_RECORD, TextFile

_MOST_TITLES = 30
_NUMBER = re.compile(r"[-+]?[\d.,:/ -]*\d%?")
_PLAIN_NAME = re.compile(r"[\w .-]{1,60}")
_USUAL_NAMES = ("text", "sentence", "prompt")
_TSV_FIELD = re.compile(r'"((?:[^"]|"")*+)(?:"(?=[\t\r\n]|\Z)|\Z)|([^\t\r\n]+)')


@dataclass(frozen=True)
class Row:
    line: int
    end: int  # its last line
    cells: list[str]

    @property
    def extent(self) -> int:
        """The number of cells, less the empty ones with which spreadsheets pad a row."""
        return max((index + 1 for index, cell in enumerate(self.cells) if cell.strip()), default=0)

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


@dataclass(frozen=True)
class Layout:
    delimiter: str
    quoted: bool
    spaced: bool  # a space follows each delimiter
    titles: list[Row]
    rows: list[Row]  # the first of the table, the header included

    def reader(self, lines: Iterable[str], *, strict: bool = True) -> Any:
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_RECORD))
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=strict,
        )


def decoded_lines(file: TextFile) -> Iterator[str]:
    return (line.decode(errors="surrogateescape").removeprefix("\ufeff") for line in file.lines())


def find_layout(file: TextFile, options: Options) -> Layout:
    lines = _first(decoded_lines(file))
    if lines and not options.columns and re.fullmatch(r"```\w*\s*", lines[0]):
        raise FormatError(
            f"{file.path}, line 1: the table is inside a Markdown code fence. Remove the fence."
        )
    delimiters = "\t,;" if options.format == "tsv" else ",;\t|"
    if lines and (declared := re.fullmatch(r'"?sep=([^"\s]|\t)"?[,;\t]*\s*', lines[0])):  # Excel's hint
        delimiters, lines[0] = declared[1], "\n"
    if options.format == "tsv" and any("\t" in line for line in lines):
        delimiters = "\t"
    layouts = [_try(delimiter, lines, options) for delimiter in options.delimiter or delimiters]
    layout = _best(file, layouts, options)
    if layout.rows and len(layout.rows[0].cells) == 1 and not options.columns:
        _doubt_one_column(file, layouts)
    if layout.delimiter == "\t" and not _tsv_is_quoted(file):
        return _try("\t", lines, options, quoted=False)
    return layout


def _best(file: TextFile, layouts: list[Layout], options: Options) -> Layout:
    fits = [_fit(layout, options) for layout in layouts]
    best = [layout for layout, fit in zip(layouts, fits, strict=True) if fit == max(fits)]
    dividing = [layout for layout in best if layout.rows and len(layout.rows[0].cells) > 1]
    if len(dividing) > 1 and dividing[0].delimiter == ",":
        cells = (cell for row in dividing[1].rows[1:] for cell in row.filled if "," in cell)
        if all(map(_NUMBER.fullmatch, cells)):  # decimal commas
            del dividing[0]
    if len(dividing) > 1:
        choices = " or ".join(repr(layout.delimiter) for layout in dividing)
        raise FormatError(f"{file.path}: the delimiter could be {choices}. Name it with delimiter=.")
    return (dividing or best)[0]


def _doubt_one_column(file: TextFile, layouts: list[Layout]) -> None:
    for layout in layouts:
        widths = Counter(len(row.cells) for row in layout.rows[1:])
        if any(width > 1 and count > max(2, 0.75 * widths.total()) for width, count in widths.items()):
            warn(
                f"{file.path} was read as one column, but most rows divide evenly at {layout.delimiter!r}. "
                "If it has more, name them with columns=."
            )


def _first(lines: Iterable[str], limit: int = 1 << 17) -> list[str]:
    sample, size = [], 0
    for line in lines:
        sample.append(line)
        size += len(line) + 200
        if size > limit and len(sample) > (2 * _MOST_TITLES if size < 1 << 23 else 2):
            break
    return sample


def _try(delimiter: str, lines: list[str], options: Options, *, quoted: bool = True) -> Layout:
    layout = Layout(delimiter, quoted, spaced=False, titles=[], rows=[])
    rows = _parse(layout, lines)
    start = _table_start(rows, options)
    if rows and delimiter not in "\t " and not options.columns and _is_spaced(rows[start]):
        layout = replace(layout, spaced=True)
        rows = _parse(layout, lines)
        start = _table_start(rows, options)
    return replace(layout, titles=rows[:start], rows=rows[start:])


def _parse(layout: Layout, lines: list[str]) -> list[Row]:
    reader, rows, end = layout.reader(lines, strict=False), [], 0
    for cells in reader:
        rows.append(Row(end + 1, reader.line_num, cells))
        end = reader.line_num
    return [row for row in rows if row.filled]


def _fit(layout: Layout, options: Options) -> tuple[float, ...]:
    """Best is a delimiter that gives several plain names, and as many fields in every row."""
    if not layout.rows:
        return (0,)
    first = layout.rows[0]
    width = len(options.columns or first.cells)
    regular = sum(len(row.cells) == width for row in layout.rows) / len(layout.rows)
    is_plain = regular > 0.5 and not options.columns and all(map(_PLAIN_NAME.fullmatch, first.filled))
    splits_quotes = any(cell.count('"') % 2 for cell in first.cells)
    is_tight = not layout.spaced and not _is_spaced(first)  # in prose, a space follows
    return width > 1, is_plain, round(regular, 1), not splits_quotes, -len(layout.titles), width, is_tight


def _is_spaced(row: Row) -> bool:
    return row.extent > 1 and all(cell.startswith(" ") for cell in row.cells[1 : row.extent])


def _table_start(rows: list[Row], options: Options) -> int:
    """How many rows are titles: rows that do not fit the table, above a likely header."""
    candidates = rows[: _MOST_TITLES + 1]
    if options.columns:
        return next((at for at, row in enumerate(candidates) if tuple(row.filled) == options.columns), 0)
    if len(rows) < 2:
        return 0
    widths = Counter(len(row.cells) for row in rows[1:])
    width = max(widths, key=lambda width: (widths[width], width))
    if _is_one_column_with_delimiters(rows, width):
        return 0
    extent = max(row.extent for row in rows[1:] if len(row.cells) == width)
    if extent == 1:
        return _column_start(candidates)
    for index, (row, following) in enumerate(pairwise(candidates)):
        if not _is_title(row, following, extent):
            return index if row.extent > 1 and _may_be_header(row, rows[index - 1]) else 0
    return len(candidates) - 1 if candidates[-1].extent > 1 and looks_like_names(candidates[-1]) else 0


def _column_start(rows: list[Row]) -> int:
    """With one column, a title is a comment, or a phrase above a usual name or above an empty row."""
    comments = len(list(takewhile(lambda row: row.cells[0].startswith("# "), rows[:-1])))
    if comments and rows[comments].filled[0].isidentifier():
        return comments
    for index, (row, following) in enumerate(pairwise(rows[:4]), 1):
        if row.filled[0].isidentifier():
            break
        name = following.filled[0]
        if name in _USUAL_NAMES or (following.line > row.end + 1 and name.isidentifier()):
            return index
    return 0


def _is_title(row: Row, following: Row, extent: int) -> bool:
    if row.extent == 1 or (
        row.cells[0].startswith("# ") and not (row.extent == extent and looks_like_names(row))
    ):
        return True
    is_apart = following.line > row.end + 1
    above_names = len(following.filled) == extent and all(map(str.isidentifier, following.filled))
    gaps = sum(not cell.strip() for cell in row.cells[1:extent])
    if gaps and above_names and not any(cell.islower() for cell in row.filled):
        return True  # headings over groups of columns, as merged cells leave them
    is_phrase = _is_spaced(row) and not _is_spaced(following)
    if is_phrase and above_names and (is_apart or row.extent != extent or not looks_like_names(row)):
        return True
    if row.extent < extent:
        is_loose = is_apart or 2 * len(row.filled) <= extent or not looks_like_names(row)
        return is_loose and not all(map(str.isidentifier, row.filled))
    return is_apart and above_names and not looks_like_names(row)


def _is_one_column_with_delimiters(rows: list[Row], width: int) -> bool:
    """As in a file whose header is "text", and whose rows have commas but no quotes."""
    first, second = rows[:2]
    if len(first.cells) > 1 or second.line > first.end + 1 or first.cells[0].startswith("# "):
        return False
    if first.filled[0].lower() in _USUAL_NAMES:
        return True
    header = next(row for row in rows[1:] if len(row.cells) == width)
    if width == 1 or all(map(str.isidentifier, header.filled)):
        return False
    is_ragged = 2 * sum(len(row.cells) == width for row in rows) < len(rows)
    return len(rows) == 2 or is_ragged or header.cells[1].startswith(" ")


def _may_be_header(row: Row, above: Row) -> bool:
    # Under a title of one cell, years and the like can be names too.
    names = Row(row.line, row.end, row.filled[:1]) if above.extent == 1 else row
    return looks_like_names(names) and not any(map(_is_sentence, row.filled))


def looks_like_names(row: Row) -> bool:
    return not any(_NUMBER.fullmatch(cell) or _is_sentence(cell) for cell in row.filled)


def looks_like_units(row: Row, below: list[Row]) -> bool:
    """Whether `row` has no number, and has words only above columns of numbers."""
    columns = zip(row.cells, *(other.cells for other in below), strict=False)
    words = [(cell.strip(), values) for cell, *values in columns if cell.strip()]
    over_numbers = [
        cell for cell, values in words if all(_NUMBER.fullmatch(value.strip()) for value in values)
    ]
    return (
        len(below) > 1
        and len(row.cells) > 1
        and bool(over_numbers)
        and not any(map(_NUMBER.fullmatch, row.filled))
        and all(cell in over_numbers or re.fullmatch(r"-|\(.*\)|\[.*\]", cell) for cell, _ in words)
    )


def _is_sentence(cell: str) -> bool:
    return len(cell) > 200 or (cell.endswith((".", "!")) and cell.count(" ") > 1)


def _tsv_is_quoted(file: TextFile) -> bool:
    """Spreadsheets quote TSV fields as in CSV. In most corpora, a quotation mark is only text."""
    if not any(b'"' in chunk for chunk in file.chunks()):
        return False
    sample = _first((line for line in decoded_lines(file) if '"' in line), 1 << 21)
    quoted = []
    for field in _TSV_FIELD.finditer("".join(sample)):
        if field[1] is not None and (field[0][1:].endswith('"') or '""' in field[1]):
            quoted.append(field[1])
        elif field[2] and '"' in field[2]:
            return False  # a program that quotes would have quoted this field
    if any(re.search(r'[\t\r\n",;]|^$', inner) for inner in quoted):
        return True
    # No field needs its quotes, so they are syntax only if the header or every row has them.
    start = [line for line in _first(decoded_lines(file)) if line.strip()]
    return bool(quoted) and (start[0].count('"') > 1 or all('"' in line for line in start[1:]))
