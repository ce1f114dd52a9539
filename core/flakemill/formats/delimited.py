"""CSV and TSV files. Every value is a string."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from flakemill.errors import FormatError
from flakemill.formats.csv_layout import Layout, decoded, find_layout
from flakemill.formats.grids import BadRow, Rows, grid_records
from flakemill.formats.names import Options, Record, Selection
from flakemill.formats.text import BAD_BYTE, TextFile

# The csv module holds an open field at four bytes a character, in a buffer that doubles.
_LONGEST_OPEN_ROW = 63 << 20
_MARK_OR_BAD_BYTE = re.compile("[\ufeff\udc80-\udcff]")


def read_table(path: Path, options: Options, selection: Selection) -> Iterator[tuple[int, Record]]:
    file = TextFile(path, options.encoding, options.guessed)
    layout = find_layout(file, options)
    if layout.rows:
        rows = _rows(file, layout, options)
        yield from grid_records(f"{path}, line", layout.titles, layout.rows, rows, options, selection)


def _rows(file: TextFile, layout: Layout, options: Options) -> Rows:
    start, width = layout.rows[0].line, len(options.columns or layout.rows[0].cells)
    is_clean = True  # so far, which spares a look at each row

    def batches() -> Iterator[Iterable[str]]:
        nonlocal is_clean
        open_row, size = 0, 0
        for batch in file.batches():
            text = b"".join(batch).decode(errors="surrogateescape")
            is_clean = is_clean and (text.isascii() or not _MARK_OR_BAD_BYTE.search(text))
            yield map(bytes.decode, batch) if is_clean else decoded(batch)
            open_row, size = line, size + sum(map(len, batch)) if open_row == line else 0
            if size > _LONGEST_OPEN_ROW and start + reader.line_num > line:
                raise csv.Error("it is still open after 63 MiB, which is the limit")

    reader, line = layout.reader(islice(chain.from_iterable(batches()), start - 1, None)), start
    while True:
        try:
            for cells in reader:
                following = start + reader.line_num
                if following > line + 1 and not options.quotes and _has_swallowed_rows(cells, width, layout):
                    raise FormatError(
                        f"{file.path}, lines {line} to {following - 1}: a quoted field spans what look like "
                        "several rows. If quotation marks are plain text in this file, pass quotes=False. "
                        "If it is one row, pass quotes=True."
                    )
                if not is_clean and any(map(BAD_BYTE.search, cells)):
                    yield line, BadRow("bad encoding", file.bad_byte())
                elif "".join(cells).strip():
                    yield line, cells
                line = following
            return
        except csv.Error as error:
            problem = (
                f"a quoted field does not end properly ({error}). Inside one, write a quotation mark twice. "
                "If quotation marks are plain text in this file, pass quotes=False."
            )
            if start + reader.line_num > line + 1 or "still open" in problem:
                # Skipping it would count one record, and lose all those that the open quote swallowed.
                raise FormatError(f"{file.path}, line {line}: {problem}") from None
            yield line, BadRow("bad quoting", problem)
            line += 1


def _has_swallowed_rows(cells: list[str], width: int, layout: Layout) -> bool:
    """Two stray quotation marks make valid CSV of the rows between them, and each still looks like one."""
    if len(cells) != width:
        return True
    text = layout.delimiter.join(cells)
    rows = [line.split(layout.delimiter) for line in re.split(r"[\r\n]+", text, maxsplit=20)[:20] if line]
    # Prose has a space after its commas, and does not go on with a number where an id would stand.
    shapes = {(row[0].isdigit(), *(cell[:1] == " " for cell in row)) for row in rows if len(row) == width}
    regular = sum(len(row) == width and row.count("") <= cells.count("") for row in rows)
    is_numbered = len(rows) > 1 and all(len(row) == width and row[0].isdigit() for row in rows)
    return width > 1 and (is_numbered or (len(shapes) == 1 and regular > max(1, 0.75 * len(rows))))
