"""What a SentencePiece model does with spaces, each of which it writes as a metaspace."""

import re
from typing import NamedTuple

from flakemill._native.unicode import WHITESPACE, points

METASPACE = "▁"
# Python's own idea of whitespace has four characters more than Hugging Face's.
SPACES = "".join(map(chr, points(WHITESPACE)))


class Spacing(NamedTuple):
    # Steps of the normaliser, in their order.
    strip_left: bool = False
    strip_right: bool = False
    collapse: str = ""  # what takes the place of two spaces or more
    prepend: bool = False  # a metaspace, even before another
    replace: bool = False  # spaces become metaspaces here, and not only in the pre-tokenizer
    # The pre-tokenizer's. It can give a metaspace to text that does not start with one.
    drop_white: bool = False  # whitespace only divides words
    mark_first: bool = False
    mark_later: bool = False  # after an added token

    def normalize(self, text: str) -> str:
        """For a text with added tokens, some of which are looked for after this. The core does all others."""
        text = text.lstrip(SPACES * self.strip_left).rstrip(SPACES * self.strip_right)
        if self.collapse:
            text = re.sub(" {2,}", self.collapse, text)
        if self.prepend and text:
            text = METASPACE + text
        return text.replace(" ", METASPACE) if self.replace else text
