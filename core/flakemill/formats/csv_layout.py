"""How a CSV or TSV file is laid out: its delimiter, its quoting, and where its header is."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from flakemill.errors import FormatError
from flakemill.formats.names import Options, warn
from flakemill.formats.text import LONGEST_RECORD, TextFile

NUMBER = re.compile(r"\s*[-+]?[\d.,:/ -]*\d%?\s*")
_MOST_TITLES = 30
_USUAL_NAMES = ("text", "sentence", "prompt")
_TSV_FIELD = re.compile(r'"((?:[^"]|"")*+)(?:"(?=[\t\r\n]|\Z)|\Z)|([^\t\r\n]+)')


class Row(NamedTuple):
    line: int
    cells: list[str]
    filled: list[str]  # without the empty cells with which spreadsheets pad a row

    @property
    def is_spaced(self) -> bool:
        return len(self.filled) > 1 and all(cell.startswith(" ") for cell in self.cells[1:] if cell)


@dataclass
class Layout:
    delimiter: str
    quoted: bool = True
    spaced: bool = False  # a space follows each delimiter
    titles: list[Row] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)  # the first of the table, the header included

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
    layouts = [_fill(Layout(delimiter), lines, options) for delimiter in options.delimiter or delimiters]
    fits = [_fit(layout, options) for layout in layouts]
    best = [layout for layout, fit in zip(layouts, fits, strict=True) if fit == max(fits)]
    divides = max(fits)[0]
    if divides and len(best) > 1:
        choices = " or ".join(repr(layout.delimiter) for layout in best)
        raise FormatError(f"{file.path}: the delimiter could be {choices}. Name it with delimiter=.")
    for layout in [] if divides or options.columns else layouts:
        widths = Counter(len(row.cells) for row in layout.rows[1:])
        if any(width > 1 and count > max(2, 0.75 * widths.total()) for width, count in widths.items()):
            warn(
                f"{file.path} was read as one column, but most rows divide evenly at {layout.delimiter!r}. "
                "If it has more, name them with columns=."
            )
    if best[0].delimiter == "\t" and not _tsv_is_quoted(file, lines):
        return _fill(Layout("\t", quoted=False), lines, options)
    return best[0]


def _first(lines: Iterable[str], limit: int = 1 << 17) -> list[str]:
    sample, size = [], 0
    for line in lines:
        sample.append(line)
        size += len(line) + 200
        if size > limit and len(sample) > (2 * _MOST_TITLES if size < 1 << 23 else 2):
            break
    return sample


def _fill(layout: Layout, lines: list[str], options: Options) -> Layout:
    reader, rows, line = layout.reader(lines, strict=False), [], 1
    for cells in reader:
        if filled := [cell.strip() for cell in cells if cell.strip()]:
            rows.append(Row(line, cells, filled))
        line = reader.line_num + 1
    start = _table_start(rows, options) if len(rows) > 1 else 0
    if rows and rows[start].is_spaced and not (layout.spaced or layout.delimiter in "\t " or options.columns):
        return _fill(Layout(layout.delimiter, spaced=True), lines, options)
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


def _table_start(rows: list[Row], options: Options) -> int:
    """How many rows are titles: rows that do not fill the table, above one that can be its header."""
    candidates = rows[: _MOST_TITLES + 1]
    if options.columns:
        return next((at for at, row in enumerate(candidates) if tuple(row.filled) == options.columns), 0)
    if rows[0].cells[0].lower() in _USUAL_NAMES:
        return 0
    widths = Counter(len(row.cells) for row in rows[1:])
    width = max(widths, key=lambda width: (widths[width], width))
    filled = max(len(row.filled) for row in rows[1:] if len(row.cells) == width)
    for at, row in enumerate(candidates):
        are_words = all(map(str.isidentifier, row.filled))
        if filled == 1:
            above = rows[at - 1]
            is_set_off = above.cells[0].startswith("# ") or row.line > above.line + 1
            if are_words:
                return at if at < 4 and (is_set_off or row.filled[0] in _USUAL_NAMES) else 0
        elif not _is_title(row, rows[min(at + 1, len(rows) - 1)], width, filled):
            is_data = NUMBER.fullmatch(row.filled[0]) or any(map(is_sentence, row.filled))
            return at if are_words or not (is_data or row.is_spaced or at == len(rows) - 1) else 0
    return 0


def _is_title(row: Row, following: Row, width: int, filled: int) -> bool:
    if len(row.filled) == 1:
        return bool(row.cells[0].strip()) or len(row.cells) != width or filled > 2  # pandas leaves ",text"
    if len(row.cells) != width:
        return (len(row.cells) < width and not all(map(str.isidentifier, row.cells))) or row.cells[0][
            :2
        ] == "# "
    above_names = len(following.filled) == filled and all(map(str.isidentifier, following.filled))
    has_gaps = len(row.filled) < filled - (not row.cells[0]) and not any(map(str.islower, row.filled))
    return above_names and (has_gaps or (row.is_spaced and not following.is_spaced))


def is_sentence(cell: str) -> bool:
    return len(cell) > 200 or (cell.endswith((".", "!")) and cell.count(" ") > 1)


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
