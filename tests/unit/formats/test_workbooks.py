"""Workbooks as people make them. The samples are model-written."""

import datetime
import re
import zipfile

import pytest

from flakemill import read_records
from flakemill.errors import FormatError

pytest.importorskip("python_calamine")
openpyxl = pytest.importorskip("openpyxl")

DAY, NOON = datetime.date(2024, 2, 29), datetime.datetime(2024, 3, 1, 12)
RECORDS = [
    {"code": "007", "sacks": 3, "price": 2.0, "day": DAY, "sent": NOON.replace(hour=0), "paid": True},
    {"code": "Café", "sacks": None, "price": 2.5, "day": DAY, "sent": NOON, "paid": False},
]
HEADER, *ROWS = [list(RECORDS[0]), *(list(record.values()) for record in RECORDS)]


@pytest.fixture
def read(tmp_path):
    def read(*sheets, merged=(), **options):
        book = openpyxl.Workbook()  # its first sheet stays empty
        for number, rows in enumerate(sheets):
            sheet = book.create_sheet(f"part {number}")
            for row in rows:
                sheet.append(row)
            for cells in merged:
                sheet.merge_cells(cells)
        book.save(tmp_path / "a.xlsx")
        return list(read_records(tmp_path, **options))

    return read


@pytest.mark.parametrize(
    "rows",
    [
        [HEADER, *ROWS],
        [["Orders of spring"], ["From the shop", 2024], [], HEADER, *ROWS],
        [[], [], HEADER, [], ROWS[0], [" "], ROWS[1], []],
        [[None, *row] for row in (["Orders"], HEADER, *ROWS)],
        [HEADER, ROWS[0], HEADER, ROWS[1]],
    ],
)
def test_cells_keep_their_types_in_any_layout(read, rows):
    assert repr(read(rows)) == repr(RECORDS)


def test_one_of_several_sheets_has_to_be_named(read):
    sheets = [HEADER, ROWS[0]], [HEADER, ROWS[1]]
    with pytest.raises(FormatError, match=r'sheets part 0, part 1.*sheet="part 0"'):
        read(*sheets)
    with pytest.raises(FormatError, match="no sheet 'part 2'"):
        read(*sheets, sheet="part 2")
    assert read(*sheets, sheet="part 1") == RECORDS[1:]


def test_a_cell_merged_downwards_is_in_each_of_its_rows(read):
    rows = [["label", "text"], ["good", "Fine."], [None, "White."]]
    assert [record["label"] for record in read(rows, merged=["A2:A3"])] == ["good", "good"]


def test_a_sheet_with_no_header_needs_names(read):
    with pytest.raises(FormatError, match=r"'part 0', row 1: .*columns="):
        read(ROWS)
    assert read(ROWS, columns=HEADER) == RECORDS


@pytest.mark.parametrize("row", [["x", "#DIV/0!"], ["Total", 3, 4.5]])
def test_an_error_or_a_total_is_no_record(read, row):
    with pytest.raises(FormatError, match="row 4: "):
        read([HEADER, *ROWS, row])
    assert read([HEADER, *ROWS, row], on_error="skip") == RECORDS


def test_a_formula_that_was_never_computed_is_refused(read):
    sheets = [["a", "b"], ["x", None]], [["a", "b"], ["x", "=1-1"]]
    assert read(*sheets, sheet="part 0") == [{"a": "x", "b": None}]
    with pytest.raises(FormatError, match="'part 1': the formula in the cell B2 has never been computed"):
        read(*sheets, sheet="part 1", on_error="skip")


@pytest.mark.parametrize("is_computed", [True, False])
def test_a_formula_s_zero_counts_only_if_it_was_computed(tmp_path, is_computed):
    book = openpyxl.Workbook()
    book.active.append(["text", "n"])
    book.active.append(["x", "=1-1"])
    book.calculation.fullCalcOnLoad = not is_computed
    book.save(tmp_path / "blank.xlsx")
    with zipfile.ZipFile(tmp_path / "blank.xlsx") as blank, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as zero:
        for name in blank.namelist():
            zero.writestr(name, re.sub(rb"<v ?/>|<v></v>", b"<v>0</v>", blank.read(name)))
    if is_computed:
        assert list(read_records(tmp_path / "a.xlsx")) == [{"text": "x", "n": 0}]
    else:
        with pytest.raises(FormatError, match="never been computed"):
            list(read_records(tmp_path / "a.xlsx"))


def test_what_is_no_workbook_is_refused(tmp_path):
    (tmp_path / "a.xls").write_text("<table><tr><td>1</table>")
    with pytest.raises(FormatError, match="not a workbook"):
        list(read_records(tmp_path))
