"""How a CSV or TSV file is laid out: its delimiter, its quoting, and where its header is."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from flakemill.errors import FormatError
from flakemill.formats.headers import MOST_TITLES, NUMBER, SampleRow, table_start
from flakemill.formats.names import Options
from flakemill.formats.text import LONGEST_RECORD, TextFile

_TSV_FIELD = re.compile(r'"((?:[^"]|"")*+)(?:"(?=[\t\r\n]|\Z)|\Z)|([^\t\r\n]+)')


@dataclass
class Layout:
    delimiter: str
    quoted: bool = True
    spaced: bool = False  # a space follows each delimiter
    titles: list[SampleRow] = field(default_factory=list)
    rows: list[SampleRow] = field(default_factory=list)  # the first of the table, the header included

    def reader(self, lines: Iterable[str], *, strict: bool = True) -> Any:
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_RECORD))
        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        return csv.reader(
            lines, delimiter=self.delimiter, quoting=quoting, skipinitialspace=self.spaced, strict=strict
        )


def decoded(lines: Iterable[bytes]) -> Iterator[str]:
    return (line.decode(errors="surrogateescape").removeprefix("\ufeff") for line in lines)


def find_layout(file: TextFile, options: Options) -> Layout:
    lines = _first(decoded(file.lines()))
    if lines and not options.columns and re.fullmatch(r"```\w*\s*", lines[0]):
        raise FormatError(f"{file.path}, line 1: the table is inside a Markdown code fence. Remove it.")
    delimiters = "\t,;" if options.format == "tsv" else ",;\t|"
    if lines and (declared := re.fullmatch(r'"?sep=([^"\s]|\t)"?[,;\t]*\s*', lines[0])):  # Excel's hint
        delimiters, lines[0] = declared[1], "\n"
    if options.format == "tsv" and any("\t" in line for line in lines):
        delimiters = "\t"
    quoted = options.quotes is not False
    layouts = [
        _fill(Layout(delimiter, quoted), lines, options) for delimiter in options.delimiter or delimiters
    ]
    fits = [_fit(layout, options) for layout in layouts]
    best = [layout for layout, fit in zip(layouts, fits, strict=True) if fit == max(fits)]
    divides = max(fits)[0]
    if divides and len(best) > 1:
        choices = " or ".join(repr(layout.delimiter) for layout in best)
        raise FormatError(f"{file.path}: the delimiter could be {choices}. Name it with delimiter=.")
    for layout in [] if divides or options.columns else layouts:
        widths = Counter(len(row.cells) for row in layout.rows[1:] if not row.is_spaced)
        if any(width > 1 and count > max(2, 0.75 * len(layout.rows[1:])) for width, count in widths.items()):
            raise FormatError(
                f"{file.path}: the header names one column, but most rows divide evenly at "
                f"{layout.delimiter!r}. Name the column or columns with columns=."
            )
    if best[0].delimiter == "\t" and options.quotes is None and not _tsv_is_quoted(file, lines):
        return _fill(Layout("\t", quoted=False), lines, options)
    return best[0]


def _first(lines: Iterable[str], limit: int = 1 << 17) -> list[str]:
    sample, size = [], 0
    for line in lines:
        sample.append(line)
        size += len(line) + 200
        if size > limit and len(sample) > (2 * MOST_TITLES if size < 1 << 23 else 2):
            break
    return sample


def _fill(layout: Layout, lines: list[str], options: Options) -> Layout:
    reader, rows, line = layout.reader(lines, strict=False), [], 1
    for cells in reader:
        if filled := [cell.strip() for cell in cells if cell.strip()]:
            rows.append(SampleRow(line, cells, filled))
        line = reader.line_num + 1
    start = table_start(rows, options.columns)
    if rows and rows[start].is_spaced and not (layout.spaced or layout.delimiter in "\t " or options.columns):
        return _fill(Layout(layout.delimiter, layout.quoted, spaced=True), lines, options)
    layout.titles, layout.rows = rows[:start], rows[start:]
    return layout


def _fit(layout: Layout, options: Options) -> tuple[float, ...]:
    """Best is a delimiter that gives several plain names, and as many fields in every row."""
    if not layout.rows:
        return (0,)
    first = layout.rows[0]
    width = len(options.columns or first.cells)
    regular = sum(len(row.cells) == width for row in layout.rows) / len(layout.rows)
    is_plain = regular > 0.5 and not options.columns and re.fullmatch(r"[\w .-]+", "".join(first.filled))
    is_tight = not layout.spaced and not first.is_spaced  # in prose, a space follows
    numbers = sum(bool(NUMBER.fullmatch(cell)) for row in layout.rows[:9] for cell in row.filled)  # "1;2,5"
    return width > 1, bool(is_plain), round(regular, 1), -len(layout.titles), width, is_tight, numbers


def _tsv_is_quoted(file: TextFile, start: list[str]) -> bool:
    """Spreadsheets quote TSV fields as in CSV. In most corpora, a quotation mark is only text."""
    if not any(b'"' in chunk for chunk in file.chunks()):
        return False
    sample = _first((line for line in decoded(file.lines()) if '"' in line), 1 << 21)
    quoted = []
    for cell in _TSV_FIELD.finditer("".join(sample)):
        if cell[1] is not None and (cell[0][1:].endswith('"') or '""' in cell[1]):
            quoted.append(cell[1])
        elif cell[2] and '"' in cell[2]:
            return False  # a program that quotes would have quoted this field
    if any(re.search(r'[\t\r\n",;]|^$', inner) for inner in quoted):
        return True
    # No field needs its quotes, so they are syntax only if the header or every row has them.
    start = [line for line in start if line.strip()]
    return bool(quoted) and (start[0].count('"') > 1 or all('"' in line for line in start[1:]))
