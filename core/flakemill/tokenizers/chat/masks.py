"""Which tokens of a prompt hold given stretches of its text."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain
from weakref import WeakKeyDictionary

import numpy as np

from flakemill.tokenizers.engines.added import Span
from flakemill.tokenizers.engines.interface import Engine

_KNOWN_WIDTHS: WeakKeyDictionary[Engine, dict[int, int]] = WeakKeyDictionary()


def _widths(engine: Engine, ids: list[int]) -> Iterator[int]:
    known = _KNOWN_WIDTHS.setdefault(engine, {})
    known.update({id_: engine.width(id_) for id_ in set(ids).difference(known)})
    return map(known.__getitem__, ids)


def token_mask(
    engine: Engine, text: str, written: list[Span], ids: list[int], spans: list[Span], banned: list[Span]
) -> list[int]:
    """1 for each token that holds any part of `spans`, and none of `banned`.

    Not every engine can say which characters a token came from. So places are measured in the tokens' own
    widths, by encoding the text up to each. That starts two places back: however an engine treats the start
    of a text then cancels out, and the work stays linear.
    """

    def width(start: int, stop: int) -> int:
        inside = written[bisect_left(written, (start,)) : bisect_left(written, (stop,))]
        shifted = [(first - start, last - start) for first, last in inside if last <= stop]
        return sum(_widths(engine, engine.encode_prompt(text[start:stop], shifted)))

    measured, anchor, previous = {0: 0}, 0, 0
    for place in sorted({end for span in spans + banned for end in span} - {0}):
        measured[place] = measured[previous] + width(anchor, place) - width(anchor, previous)
        anchor, previous = previous, place

    edges = np.fromiter(chain([0], _widths(engine, ids)), np.int64).cumsum()
    mask = np.zeros(len(ids), np.uint8)
    for flag, chosen in (1, spans), (0, banned):
        for start, stop in ((measured[start], measured[stop]) for start, stop in chosen):
            if start < stop:
                mask[edges.searchsorted(start, "right") - 1 : edges.searchsorted(stop)] = flag
    return list(mask.tobytes())
