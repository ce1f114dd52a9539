"""`keep_language`."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import TypeVar

from flakemill.curation.scanning import check_arguments, strings_of
from flakemill.errors import InvalidTypeError, InvalidValueError, MissingPackageError
from flakemill.records.accounts.counts import OperationCounts
from flakemill.records.stream import Judging, Stream, batches_of
from flakemill.records.verdicts import Verdicts, name_records

T = TypeVar("T")
Detector = Callable[[str], str | None]

UNKNOWN = "und"
_WINDOW = 1000  # eldc reads this many bytes and no more
_MOST_WINDOWS = 5
_LONGEST_CODE = 35


def keep_language(
    records: Iterable[T], languages: str | Iterable[str], key: str = "text", detector: Detector | None = None
) -> Stream[T]:
    """Yield the records whose text is in one of the `languages`, which are codes such as "en".

    `detector` is any function from a text to a code. The default is eldc, on several windows of a long text.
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
    try:
        import eldc
    except ImportError:
        raise MissingPackageError(
            'keep_language needs eldc. In a step, add `pythonPackages = [ "eldc" ];` and run '
            "`flakemill lock`. Elsewhere, install `flakemill[language]`. Or pass a function as detector=."
        ) from None
    if unknown := [code for code in wanted if code not in (*eldc.LANGUAGES, UNKNOWN)]:
        raise InvalidValueError(
            f"eldc does not know the language {unknown[0]!r}. It knows {', '.join(eldc.LANGUAGES)}. "
            "For others, pass detector=."
        )
    eldc.init()
    detect = eldc.instance().detect  # which a script's own settings of eldc do not reach
    return lambda text: by_vote(detect, text)


def by_vote(detect: Callable[[str], str], text: str) -> str:
    """The language of most windows, spread evenly over the text. In a tie, the middle one wins."""
    data = text.replace("\0", " ").encode()  # eldc stops at a NUL
    count = min(-(-len(data) // _WINDOW) | 1, _MOST_WINDOWS)
    size = min(-(-len(data) // count), _WINDOW)
    votes: Counter[str] = Counter()
    for window in sorted(range(count), key=lambda window: abs(window - count // 2)):
        start = max(len(data) * (2 * window + 1) // (2 * count) - size // 2, 0)
        code = detect(data[start : start + size].decode(errors="ignore"))
        if code != UNKNOWN:
            votes[code] += 1
            if 2 * votes[code] > count:
                break
    return votes.most_common(1)[0][0] if votes else UNKNOWN
