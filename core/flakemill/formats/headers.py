"""Where the header of a CSV file or a sheet is, and whether it is one."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from flakemill.errors import FormatError

NUMBER = re.compile(r"\s*[-+]?[\d.,:/ -]*\d([eE][-+]?\d+|%)?\s*")
MOST_TITLES = 30
_TEXT_NAMES = ("text", "sentence", "prompt")
_USUAL_NAMES = (*_TEXT_NAMES, "id", "label", "word", "name")
_MISSING = ("na", "n/a", "nan", "null", "none", "unknown")
_DIGITS = re.compile(r"\d+")
# Values that are alike, whatever their letters.
_SHAPES = re.compile(
    r"(?P<address>https?://.*|\S+@\S+\..*)|(?P<hash>(?=.*\d)[0-9a-f-]{6,})"
    r"|(?P<file>\S+\.(?:jpe?g|png|wav|flac|mp[34]|txt))"
    r"|(?P<question>(?:[^ ]* ){4}.*\?)|(?P<phrase>(?:[^ ]* ){4}.*)|(?P<sentence>.*\D[.!\u3002])",
    re.DOTALL,
)
_YEAR = re.compile(r"(19|20)\d\d")


class SampleRow(NamedTuple):
    line: int
    cells: list[str]
    filled: list[str]  # without the empty cells with which spreadsheets pad a row

    @property
    def is_spaced(self) -> bool:
        return len(self.filled) > 1 and all(cell.startswith(" ") for cell in self.cells[1:] if cell)


def table_start(rows: list[SampleRow], columns: Sequence[str] | None) -> int:
    """How many rows are titles: rows that do not fill the table, above one that can be its header."""
    candidates = rows[: MOST_TITLES + 1]
    if columns:
        return next((at for at, row in enumerate(candidates) if tuple(row.filled) == columns), 0)
    if len(rows) < 2 or rows[0].cells[0].lower() in _TEXT_NAMES:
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
                return at if at < 4 and (is_set_off or row.filled[0] in _TEXT_NAMES) else 0
        elif not _is_title(row, rows[min(at + 1, len(rows) - 1)], width, filled):
            is_data = NUMBER.fullmatch(row.filled[0]) or any(map(_is_sentence, row.filled))
            return at if are_words or not (is_data or row.is_spaced or at == len(rows) - 1) else 0
    return 0


def _is_title(row: SampleRow, following: SampleRow, width: int, filled: int) -> bool:
    if len(row.filled) == 1:
        return bool(row.cells[0].strip()) or len(row.cells) != width or filled > 2  # pandas leaves ",text"
    if len(row.cells) != width:
        is_comment = row.cells[0].startswith("# ")
        return is_comment or (len(row.cells) < width and not all(map(str.isidentifier, row.cells)))
    above_names = len(following.filled) == filled and all(map(str.isidentifier, following.filled))
    has_gaps = len(row.filled) < filled - (not row.cells[0]) and not any(map(str.islower, row.filled))
    return above_names and (has_gaps or (row.is_spaced and not following.is_spaced))


def _is_sentence(cell: str) -> bool:
    return len(cell) > 200 or (cell.endswith((".", "!")) and cell.count(" ") > 1)


def require_header(where: str, titles: list[SampleRow], rows: list[SampleRow]) -> None:
    """Refuse to take the first of `rows` for the names if it could be a record."""
    header = rows[0]
    below = [row for row in rows if row.filled != header.filled]  # files that were joined have it again
    if any(cell.lower() in _USUAL_NAMES for cell in header.filled):
        return
    columns = [
        (name.strip(), [row.cells[at].strip() for row in below if at < len(row.cells) and row.cells[at]])
        for at, name in enumerate(header.cells)
        if name.strip()
    ]
    if any(_names_numbers(*column) for column in columns):
        return
    # A table may have a column for each year, and pandas numbers columns that have no names.
    are_years = sum(bool(_YEAR.fullmatch(name)) for name, _ in columns) > 1
    is_counted = header.filled == list(map(str, range(len(columns))))

    def is_doubtful(name: str, values: list[str]) -> bool:
        if is_counted or (are_years and _YEAR.fullmatch(name)):
            return name in values or (len(values) > 0 and all(map(_YEAR.fullmatch, values)))
        return _is_like_values(name, values) or _starts_sorted(name, values)

    # That it comes again tells nothing of a row, where the others do so too.
    all_repeat = len(rows) > len(below) + 1 and 0 < 2 * len({(*row.filled,) for row in below}) <= len(below)
    may_be_record = all_repeat or _names_recur(columns) or any(is_doubtful(*column) for column in columns)
    if may_be_record or (titles and _may_be_header(titles[-1], header)):
        shown = [cell[:40] for cell in header.filled[:8]]
        raise FormatError(
            f"{where} {header.line}: {shown} could be the header or a record. Pass the columns' names as "
            "columns=[...]. A row that has just those names is then the header."
        )


def _may_be_header(title: SampleRow, below: SampleRow) -> bool:
    """A row that was taken for a title may be a header that lacks some names."""
    if title.cells[0].startswith("# ") or title.is_spaced:
        return False
    if len(title.cells) == 1:
        return len(below.filled) == 1 or title.cells[0].isidentifier()
    return len(title.filled) > 1 and below.line == title.line + 1


def _names_numbers(name: str, values: list[str]) -> bool:
    is_word = len(name) > 1 and name.lower() not in _MISSING
    return is_word and not _DIGITS.search(name) and len(values) > 1 and all(map(NUMBER.fullmatch, values))


def _is_like_values(name: str, values: list[str]) -> bool:
    def shape(cell: str) -> str:
        return f"<{match.lastgroup}>" if (match := _SHAPES.fullmatch(cell)) else _DIGITS.sub("0", cell)

    alike = list(map(shape, values)).count(shape(name))
    return bool(NUMBER.fullmatch(name)) or _is_sentence(name) or (alike > 0 and 10 * alike > len(values))


def _names_recur(columns: list[tuple[str, list[str]]]) -> bool:
    """Whether a name is also a value of its column, or every name one of some column, as in word pairs."""
    if any(name not in values and len(values) > 20 * len(set(values)) for name, values in columns):
        return False  # a record would have one of that column's few values
    cells = {value for _, values in columns for value in values}
    return any(name in values for name, values in columns) or all(name in cells for name, _ in columns)


def _starts_sorted(name: str, values: list[str]) -> bool:
    """Whether the name stands just where it would in a word list, unlike "user" above "user1" and "user2"."""
    words = [word.casefold() for word in (name, *values)]
    is_stem = all(word.startswith(words[0]) for word in words)
    return len(words) > 8 and words[0][0] == words[1][:1] and not is_stem and words == sorted(set(words))


def column_names(rows: list[SampleRow]) -> dict[int, str]:
    """By position. A column with neither a name nor values is left out, and a second "a" becomes "a_2"."""
    names: dict[int, str] = {}
    written = [cell.strip() for cell in rows[0].cells]
    taken = set(written)
    for at, name in enumerate(written):
        if not name and not any(row.cells[at].strip() for row in rows if at < len(row.cells)):
            continue
        if name in names.values():
            number = 2
            while f"{name}_{number}" in taken:
                number += 1
            name = f"{name}_{number}"
            taken.add(name)
        names[at] = name
    return names


def units_line(rows: list[SampleRow]) -> int | None:
    """The line of a row such as `,kg,(cm)` right below the header."""

    def is_unit(column: tuple[str, ...]) -> bool:
        is_value = NUMBER.fullmatch(column[0]) or column[0].lower() in _MISSING
        return not is_value and all(map(NUMBER.fullmatch, column[1:]))

    columns = [column for column in zip(*(row.cells for row in rows[1:]), strict=False) if column[0]]
    has_units = any(map(is_unit, columns)) and all(is_unit(it) or it[0][0] in "-([" for it in columns)
    return rows[1].line if len(rows) > 3 and len(rows[0].cells) > 1 and has_units else None
