"""Which tokens of a prompt hold given stretches of its text."""

import numpy as np

from flakemill.tokenizers.engines.added import Span
from flakemill.tokenizers.engines.interface import Engine
from flakemill.tokenizers.prompt import Prompt


def token_mask(engine: Engine, prompt: Prompt, ids: list[int], spans: list[Span]) -> list[int]:
    """1 for each token that holds any part of a span.

    Not every engine can say which characters a token came from. So places are measured in the tokens' own
    widths, by encoding the text up to each. That starts two places back: however an engine treats the start
    of a text then cancels out, and the work stays linear.
    """

    def width(start: int, stop: int) -> int:
        part = prompt.part(start, stop)
        return sum(map(engine.width, engine.encode_prompt(part, part.written)))

    measured, anchor, previous = {0: 0}, 0, 0
    for place in sorted({end for span in spans for end in span} - {0}):
        measured[place] = measured[previous] + width(anchor, place) - width(anchor, previous)
        anchor, previous = previous, place

    edges = np.cumsum([0, *map(engine.width, ids)])
    mask = np.zeros(len(ids), np.uint8)
    for start, stop in spans:
        if measured[start] < measured[stop]:
            mask[edges.searchsorted(measured[start], "right") - 1 : edges.searchsorted(measured[stop])] = 1
    return list(mask.tobytes())
