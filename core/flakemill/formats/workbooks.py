"""Workbooks of Excel and LibreOffice, through python-calamine. Cells keep their types."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from flakemill._optional import optional
from flakemill._sequences import listed
from flakemill.errors import FormatError
from flakemill.formats.compression import open_decompressed
from flakemill.formats.grids import BadRow, grid_records
from flakemill.formats.headers import SampleRow, table_start
from flakemill.formats.names import Options, Record, Selection

_SAMPLE_ROWS = 500
# The end of a formula's cell. openpyxl stores no value there, and XlsxWriter stores 0.
_NO_VALUE = re.compile(rb"</f>(?:<v ?/>|<v>(0?)</v>)?</c>")


def read_workbook(path: Path, options: Options, selection: Selection) -> Iterator[tuple[int, Record]]:
    calamine = optional("python_calamine", "excel", f"Reading {path}")
    try:
        with open_decompressed(path) as file:
            content = io.BytesIO(file.read())
        sheet = _chosen_sheet(path, calamine, calamine.load_workbook(content), options.sheet)
        rows = _rows(calamine, sheet) if sheet and sheet.start else []
    except calamine.CalamineError as error:
        raise FormatError(f"{path} is damaged, too large, locked or not a workbook: {error}.") from None
    if not rows:
        return
    _require_computed(path, content, sheet.name)
    sample = [_as_text(line, cells) for line, cells in islice(rows, _SAMPLE_ROWS)]
    start = table_start(sample, options.columns)
    has_header = not options.columns or tuple(sample[start].filled) == options.columns
    _settle_types([cells for _, cells in rows[start + has_header :]])
    checked = ((line, _first_error(calamine, cells) or cells) for line, cells in rows[start:])
    where = f"{path}, sheet {sheet.name!r}, row"
    yield from grid_records(where, sample[:start], sample[start:], checked, options, selection)


def _chosen_sheet(path: Path, calamine: Any, book: Any, name: str | None) -> Any:
    def load(name: str) -> Any:
        try:
            return book.get_sheet_by_name(name, load_merged_cells=True)
        except calamine.MergedCellsNotSupported:  # in .ods
            return book.get_sheet_by_name(name, load_merged_cells=False)

    if name is not None:
        if name not in book.sheet_names:
            raise FormatError(f"{path} has no sheet {name!r}, only {listed(book.sheet_names, 20)}.")
        return load(name)
    shown = (
        load(it.name)
        for it in book.sheets_metadata
        if it.typ == calamine.SheetTypeEnum.WorkSheet and it.visible == calamine.SheetVisibleEnum.Visible
    )
    filled = [sheet for sheet in shown if sheet.start]
    if len(filled) > 1:
        names = [sheet.name for sheet in filled]
        raise FormatError(f'{path} has the sheets {listed(names, 20)}. Name one, as in sheet="{names[0]}".')
    return filled[0] if filled else None


def _require_computed(path: Path, content: io.BytesIO, sheet: str) -> None:
    """calamine gives the value that is stored with a formula, and cannot tell whether there is one."""
    with suppress(zipfile.BadZipFile, KeyError, ElementTree.ParseError), zipfile.ZipFile(content) as archive:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        own = {it.get("name"): it.attrib.values() for it in book.iterfind(".//{*}sheet")}[sheet]
        target = next(link.attrib["Target"] for link in links if link.get("Id") in own)
        cells = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
        is_stale = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
        for end in _NO_VALUE.finditer(cells):
            tag = cells[cells.rfind(b"<c ", 0, end.start()) : end.start()].partition(b">")[0].decode()
            if is_stale or not (end[1] or 't="str"' in tag):  # a computed one may give 0, or no text
                name = tag.partition(' r="')[2].partition('"')[0]
                raise FormatError(
                    f"{path}, sheet {sheet!r}: the formula in the cell {name} has never been "
                    "computed. Open the workbook in Excel or LibreOffice, recalculate it, and save it."
                )


def _rows(calamine: Any, sheet: Any) -> list[tuple[int, list[Any]]]:
    """Those that are not empty, each after its number. A cell that is merged downwards is in all its rows."""
    grid = sheet.to_python(preserve_errors=True, empty_as_none=True)
    top, left = sheet.start
    with suppress(calamine.MergedCellsNotSupported):
        for (first, column), (last, _) in sheet.merged_cell_ranges:
            if first >= top and 0 <= column - left < sheet.width:
                for cells in grid[first + 1 - top : last + 1 - top]:
                    if _is_filled(cells):
                        cells[column - left] = grid[first - top][column - left]
    return [(line, cells) for line, cells in enumerate(grid, top + 1) if _is_filled(cells)]


def _is_filled(cells: list[Any]) -> bool:
    return any(cell is not None and str(cell).strip() for cell in cells)


def _is_whole(cell: Any) -> bool:
    return type(cell) is float and cell.is_integer() and abs(cell) <= 1 << 53


def _as_text(line: int, cells: list[Any]) -> SampleRow:
    texts = ["" if cell is None else str(int(cell) if _is_whole(cell) else cell) for cell in cells]
    return SampleRow(line, texts, [text.strip() for text in texts if text.strip()])


def _settle_types(rows: list[list[Any]]) -> None:
    """A workbook has one kind of number and of date, so the whole column decides between 3 and 3.0."""
    for at, column in enumerate(zip(*rows, strict=True)):
        are_whole = all(_is_whole(cell) for cell in column if type(cell) is float)
        has_times = datetime.datetime in map(type, column)
        for cells, cell in zip(rows, column, strict=True):
            if type(cell) in (int, float):
                cells[at] = int(cell) if are_whole else float(cell)
            elif has_times and type(cell) is datetime.date:
                cells[at] = datetime.datetime.combine(cell, datetime.time())


def _first_error(calamine: Any, cells: list[Any]) -> BadRow | None:
    errors = (cell.value for cell in cells if type(cell) is calamine.CellError)
    return next((BadRow("bad value", f"a cell holds the error {value}.") for value in errors), None)
