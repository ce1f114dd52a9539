"""CSV and TSV files. Every value is a string."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from flakemill.errors import FormatError
from flakemill.formats.csv_layout import NUMBER, Layout, decoded, find_layout, is_sentence
from flakemill.formats.names import Options, Record, Selection, warn
from flakemill.formats.text import TextFile

# The csv module holds an open field at four bytes a character, in a buffer that doubles.
_LONGEST_OPEN_ROW = 63 << 20
_BAD_BYTE = re.compile("[\udc80-\udcff]")
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)


def read_table(path: Path, options: Options, selection: Selection) -> Iterator[tuple[int, Record]]:
    file = TextFile(path, options.encoding)
    layout = find_layout(file, options)
    if not layout.rows:
        return
    first = layout.rows[0]
    rows = _rows(file, layout, first.line, len(options.columns or first.cells))
    if options.columns and tuple(first.filled) != options.columns:
        names = dict(enumerate(options.columns))
    else:
        if isinstance(problem := next(rows)[1], str):
            raise FormatError(f"{path}, line {first.line}: {problem}")
        names = _header(file, layout)
    width, labels = max(names) + 1, list(names.values())
    line, last = 0, [""]
    for index, (line, cells) in enumerate(rows):
        if not selection.takes(index, line):
            last = [""]
            continue
        if isinstance(cells, str):
            options.reject(f"{path}, line {line}", "bad quoting", cells, line)
            continue
        last = cells
        if cells == labels and width > 1:
            warn(f"{path}: the header is repeated further down, and was read as a record there.")
        if not all(map(str.isascii, cells)) and any(map(_BAD_BYTE.search, cells)):
            options.reject(f"{path}, line {line}", "bad encoding", file.bad_byte(), line)
        elif len(cells) == width == len(names):
            yield line, dict(zip(labels, cells, strict=True))
        elif len(cells) >= width and not any(
            cell.strip() for at, cell in enumerate(cells) if at not in names
        ):
            yield line, {name: cells[at] for at, name in names.items()}
        else:
            options.reject(
                f"{path}, line {line}", "wrong number of fields", _misfit(cells, labels, layout), line
            )
    if _TOTAL.fullmatch(last[0]) and len(last) >= width > 1:
        warn(f"{path}: the last row, on line {line}, looks like a total. It was read as a record.")


def _misfit(cells: list[str], labels: list[str], layout: Layout) -> str:
    found = f"{len(cells)} field(s), starting with {cells[0][:40]!r}, but the columns are {labels}."
    if len(cells) > len(labels):
        found += f" A value that holds {layout.delimiter!r} needs quotes."
    return f"{found} If the file was misread, pass delimiter= or columns=."


def _header(file: TextFile, layout: Layout) -> dict[int, str]:
    """The columns' names by position. A column with neither a name nor values is left out."""
    header = layout.rows[0]
    if any(map(_BAD_BYTE.search, header.cells)):
        raise FormatError(f"{file.path}, line {header.line}: {file.bad_byte()}")
    if layout.titles:
        title = layout.delimiter.join(layout.titles[0].filled)[:80]
        warn(f"{file.path}: skipped the title {title!r} above the header, which is on line {header.line}.")
    if any(NUMBER.fullmatch(cell) or is_sentence(cell) for cell in header.filled):
        shown = [cell[:40] for cell in header.filled[:8]]
        warn(
            f"{file.path}: line {header.line}, {shown}, was read as the header. If it is data, pass columns=."
        )
    columns = [column for column in zip(*(row.cells for row in layout.rows[1:]), strict=False) if column[0]]
    if (
        len(layout.rows) > 3
        and len(header.cells) > 1
        and any(map(_is_unit, columns))
        and all(_is_unit(column) or column[0][0] in "-([" for column in columns)
    ):
        warn(f"{file.path}: line {layout.rows[1].line} looks like a row of units. It was read as a record.")
    names: dict[int, str] = {}
    written = [cell.strip() for cell in header.cells]
    taken = set(written)
    for at, name in enumerate(written):
        if not name and not any(row.cells[at].strip() for row in layout.rows if at < len(row.cells)):
            continue
        if name in names.values():
            number = 2
            while f"{name}_{number}" in taken:
                number += 1
            warn(f"{file.path}: {name!r} names two columns. The later was read as '{name}_{number}'.")
            name = f"{name}_{number}"
            taken.add(name)
        names[at] = name
    return names


def _is_unit(column: tuple[str, ...]) -> bool:
    return not NUMBER.fullmatch(column[0]) and all(map(NUMBER.fullmatch, column[1:]))


def _rows(file: TextFile, layout: Layout, start: int, width: int) -> Iterator[tuple[int, list[str] | str]]:
    """Each row that is not empty, or what is wrong with it, with the line on which it starts."""

    def batches() -> Iterator[list[bytes]]:
        open_row, size = 0, 0
        for batch in file.batches():
            yield batch
            open_row, size = line, size + sum(map(len, batch)) if open_row == line else 0
            if size > _LONGEST_OPEN_ROW and start + reader.line_num > line:
                raise csv.Error("it is still open after 63 MiB, which is the limit")

    reader, line = layout.reader(decoded(islice(chain.from_iterable(batches()), start - 1, None))), start
    is_warned = False
    while True:
        try:
            for cells in reader:
                following = start + reader.line_num
                if following > line + 1 and not is_warned and _has_swallowed_rows(cells, width, layout):
                    is_warned = True
                    warn(
                        f"{file.path}: lines {line} to {following - 1} were read as one row, as a quoted "
                        "field spans them. If they are several rows, a quotation mark is out of place."
                    )
                if any(map(str.strip, cells)):
                    yield line, cells
                line = following
            return
        except csv.Error as error:
            problem = (
                f"a quoted field does not end properly ({error}). Inside one, write a quotation mark twice."
            )
            if start + reader.line_num > line + 1 or "still open" in problem:
                # Skipping it would count one record, and lose all those that the open quote swallowed.
                raise FormatError(f"{file.path}, line {line}: {problem}") from None
            yield line, problem
            line += 1


def _has_swallowed_rows(cells: list[str], width: int, layout: Layout) -> bool:
    """Two stray quotation marks make valid CSV of the rows between them, and each still looks like one."""
    if len(cells) != width:
        return True
    text = layout.delimiter.join(cells)
    rows = [line.split(layout.delimiter) for line in re.split(r"[\r\n]+", text, maxsplit=20)[:20] if line]
    # Prose has a space after its commas, and does not go on with a number where an id would stand.
    shapes = {(row[0].isdigit(), *(cell[:1] == " " for cell in row)) for row in rows if len(row) == width}
    regular = sum(len(row) == width and all(row) for row in rows)
    return width > 1 and len(shapes) == 1 and regular > max(1, 0.75 * len(rows))
