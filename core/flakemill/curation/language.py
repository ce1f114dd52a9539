"""`keep_language`."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from flakemill._native import unicode
from flakemill._optional import optional
from flakemill.curation._native import tables
from flakemill.curation.scanning import check_arguments, strings_of
from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.records.accounts.counts import OperationCounts
from flakemill.records.stream import Judging, Stream, batches_of
from flakemill.records.verdicts import Verdicts, name_records

T = TypeVar("T")
Detector = Callable[[str], str | None]

UNKNOWN = "und"
_WINDOW = 1000  # eldc reads this many bytes and no more
_MOST_WINDOWS = 5
_LONGEST_CODE = 35
# eldc names the nearest of its languages. Its own score above 0.55 as a rule, and unrelated ones below 0.4.
_LEAST_SCORE = 0.45
# Low, as the vowels of such scripts are often marks, and Latin names take many letters.
_MOST_UNKNOWN_LETTERS = 0.2


def keep_language(
    records: Iterable[T], languages: str | Iterable[str], key: str = "text", detector: Detector | None = None
) -> Stream[T]:
    """Yield the records whose text is in one of the `languages`, which are codes such as "en".

    `detector` is any function from a text to a code. The default is eldc, on several windows of a long text.
    For it, a text in a script or a language unlike any that it knows is "und".
    """
    check_arguments(records, key)
    if not isinstance(languages, Iterable):
        raise InvalidTypeError(
            f'languages must be a code or a list of them, as in ["en"], not {languages!r}.'
        )
    wanted = [languages] if isinstance(languages, str) else list(languages)
    if not wanted or not all(isinstance(code, str) for code in wanted):
        raise InvalidValueError(f'languages must have one code or more, as in ["en"], not be {wanted!r}.')
    if detector is not None and not callable(detector):
        raise InvalidTypeError(f"detector must be a function of a text, not {type(detector).__name__}.")
    detect = _eldc_for(wanted) if detector is None else detector

    def run(records: Iterable[T]) -> Judging:
        for batch in batches_of(records):
            verdicts = Verdicts(batch)
            for row, text in enumerate(strings_of(batch, key)):
                try:
                    code = detect(text)
                except Exception as error:
                    name_records(error, batch.origin(row))
                    raise
                # The code goes into the ledger, which must hold no text.
                if code is not None and not (isinstance(code, str) and len(code) <= _LONGEST_CODE):
                    raise InvalidTypeError(
                        f'{batch.place(row)}: the detector must return a code such as "en", not {code!r:.60}.'
                    )
                if (code or UNKNOWN) not in wanted:
                    verdicts.drop(row, "other language", str(code or UNKNOWN))
            yield verdicts

    return Stream(run, OperationCounts("keep_language"), records)


def _eldc_for(wanted: list[str]) -> Detector:
    eldc = optional("eldc", "language", "Without detector=, keep_language")
    if unknown := [code for code in wanted if code not in (*eldc.LANGUAGES, UNKNOWN)]:
        raise InvalidValueError(
            f"eldc does not know the language {unknown[0]!r}. It knows {', '.join(eldc.LANGUAGES)}. "
            "For others, pass detector=."
        )
    eldc.init()
    details = eldc.instance().detect_details  # which a script's own settings of eldc do not reach

    def detect(window: str) -> str | None:
        found = details(window)
        if found.language == UNKNOWN:
            return None
        return str(found.language) if max(found.scores.values()) >= _LEAST_SCORE else UNKNOWN

    return lambda text: UNKNOWN if _is_in_another_script(text) else by_vote(detect, text)


@cache
def _letter_kinds() -> NDArray[np.uint8]:
    """By code point: 1 for a letter of a script that eldc knows, and 2 for one of another."""
    kinds = np.zeros(0x110000, np.uint8)
    for kind, ranges in (1, unicode.LETTERS), (2, tables.UNDETECTED):
        for first, last in ranges:
            kinds[first : last + 1] = kind
    return kinds


def _is_in_another_script(text: str) -> bool:
    """eldc passes over such letters, and would judge the text by the few Latin names in it."""
    if text.isascii():
        return False
    kinds = _letter_kinds().take(np.frombuffer(text.encode("utf-32-le"), np.uint32))
    return bool(np.count_nonzero(kinds == 2) > _MOST_UNKNOWN_LETTERS * np.count_nonzero(kinds))


def by_vote(detect: Detector, text: str) -> str:
    """The language of most windows, spread evenly over the text. In a tie, the middle one wins."""
    data = text.replace("\0", " ").encode()  # eldc stops at a NUL
    count = min(-(-len(data) // _WINDOW) | 1, _MOST_WINDOWS)
    size = min(-(-len(data) // count), _WINDOW)
    votes: Counter[str] = Counter()
    for window in sorted(range(count), key=lambda window: abs(window - count // 2)):
        start = max(len(data) * (2 * window + 1) // (2 * count) - size // 2, 0)
        code = detect(data[start : start + size].decode(errors="ignore"))
        if code is not None:
            votes[code] += 1
            if 2 * votes[code] > count:
                break
    return votes.most_common(1)[0][0] if votes else UNKNOWN
