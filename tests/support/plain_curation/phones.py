"""Phone numbers."""

import re
from typing import NamedTuple

from flakemill.curation._native import hints

from .characters import ALNUM, LETTER, MARK
from .details import DASH, END, folded, is_one_of

NO_CUE, DOUBTFUL, SURE = range(3)
_PHONE_END = re.compile(rf"(?:{END}|(?=x[0-9]))(?!-[0-9])")
_PARTS = {
    "#": "[0-9]",
    "N": "[2-9]",
    "_": f"[ .{DASH}]",
    "-": f"[{DASH}]",
    ".": r"\.",
    "(": r"\(",
    ")": r"\)",
}
_SHAPES = "".join(map(str.strip, hints.PHONE_SHAPES.splitlines())).translate(str.maketrans(_PARTS))
_SHAPE = re.compile(rf"(?!(?<=[0-9] )... )(?:{_SHAPES}){_PHONE_END.pattern}")
_FIRST = re.compile(r"(\(\+?|\+[ (]?|)([0-9]+)")
_NEXT = re.compile(rf"((?>\)?(?:\.| ?[/{DASH}]? ?\(?)))([0-9]+)")
_BETWEEN, _WORD = re.compile(f"[^\0{ALNUM}{MARK}]{{0,6}}"), re.compile(f"[{LETTER}{MARK}]{{0,24}}")


class Group(NamedTuple):
    gap: str
    digits: str
    end: int
    in_brackets: bool


def cue_before(text: str, at: int, last_phone: int | None) -> int:
    before_number = False
    for _ in range(4):
        between = _BETWEEN.findall(text[:at][::-1])[0]
        if set(between[: at - (last_phone or 0)]) & set(hints.PHONE_SIGNS):
            return SURE
        if last_phone is not None and at - len(between) <= last_phone:
            return DOUBTFUL
        word = _WORD.findall(text[: at - len(between)][::-1])[0][::-1]
        at -= len(between) + len(word)
        attached = any(cue in folded(word) for cue in hints.ATTACHED_PHONE_WORDS.split())
        if attached or is_one_of(word, hints.PHONE_WORDS):
            return SURE
        if is_one_of(word, hints.DOUBTFUL_PHONE_WORDS) or (before_number and is_one_of(word, hints.OWNERS)):
            return DOUBTFUL
        if not is_one_of(word, hints.FILLER_WORDS):
            break
        before_number = folded(word) == "number"
    return NO_CUE


def _digits(groups: list[Group]) -> str:
    return "".join(group.digits for group in groups)


def _groups(text: str, at: int) -> tuple[list[Group], bool]:
    """Also whether more digits follow than a number has."""
    groups: list[Group] = []
    most, depth = 12 if re.match(r"\(?0(?!0)", text[at:]) else 15, 0
    while found := (_NEXT if groups else _FIRST).match(text, at):
        (gap, digits), at, before = found.groups(), found.end(), len(_digits(groups))
        if (")" in gap and not depth) or (depth := depth - (")" in gap) + ("(" in gap)) > 1:
            break
        if (len(gap) > 1 and before >= 9) or (
            gap == " " and before >= 10 and len(groups[-1].digits) >= 4 and len(digits) <= 2
        ):
            break
        if before + len(digits) > most:
            return groups, True
        groups.append(Group(gap, digits, at, depth > 0))
    return groups, False


def _is_year(group: Group) -> bool:
    return bool(re.fullmatch("(19|20)..", group.digits))


def _starts_with_date(groups: list[Group]) -> bool:
    if len(groups) < 3 or len(groups[1].digits) > 2 or groups[1].gap.endswith(" "):
        return False
    return any(_is_year(groups[year]) and len(groups[2 - year].digits) <= 2 for year in (0, 2))


def _is_decimal(groups: list[Group]) -> bool:
    return len(groups) == 2 and groups[1].gap == "."


def _is_international(groups: list[Group]) -> bool:
    digits = _digits(groups)
    if groups[0].gap not in ("+", "(+", "+(") or digits[0] == "0" or _is_decimal(groups):
        return False
    return len(digits) == 11 if digits[0] == "1" else len(digits) >= (8 if len(groups[0].digits) == 3 else 10)


def _is_announced(groups: list[Group], cue: int) -> bool:
    is_years = len(groups) == 2 and all(map(_is_year, groups))
    if cue == NO_CUE or (cue == DOUBTFUL and (is_years or _is_decimal(groups))):
        return False
    return len(_digits(groups)) >= (5 if cue == SURE else 7) and not _starts_with_date(groups)


def _is_national(groups: list[Group]) -> bool:
    first, digits = groups[0], _digits(groups)
    is_abroad = "+" not in first.gap and re.fullmatch("00[2-9].{0,2}", first.digits)
    if is_abroad and 3 <= len(groups) <= 6 and len(digits) >= 12:
        return True
    if not 2 <= len(groups) <= 5 or not 9 <= len(digits) <= 12 or _starts_with_date(groups):
        return False
    if any(len(group.digits) < 2 for group in groups) or any(len(group.gap) > 1 for group in groups[2:]):
        return False
    if len(first.digits) > 5 or (len(groups) < 5 and any(group.gap.endswith(".") for group in groups)):
        return False
    if first.gap == "(":
        return (digits[0] == "0" or len(first.digits) <= 3) and groups[1].gap.startswith(")")
    if len(first.digits) == 5 and len(digits) <= 10:
        return False
    return bool(re.match("(?![01 ]{9})0[1-9]", "".join(group.gap + group.digits for group in groups)))


def phone_end(text: str, at: int, cue: int) -> int:
    groups, is_cut = _groups(text, at)
    if len(_digits(groups)) < 5 or re.search(r"[0-9]-\Z", text[:at]):
        return 0
    found = _SHAPE.match(text, at)
    if found and not (text[at + 3] == " " and re.match(" [0-9]{3}", text[found.end() :])):
        return found.end()
    stands_alone = not is_cut and not re.search(r"[0-9][ /]\Z", text[:at])
    for count in range(len(groups), 0, -1):
        some = groups[:count]
        is_national = stands_alone and some == groups and _is_national(some)
        can_end = not some[-1].in_brackets and _PHONE_END.match(text, some[-1].end)
        if can_end and (is_national or _is_announced(some, cue) or _is_international(some)):
            return some[-1].end
    return 0
