from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flakemill._native.texts import TextBatch

KINDS: tuple[str, ...]
MAX_TEXT_BYTES: int
MEASURES: list[str]
MOST_STOP_WORDS: int
SIGNATURE_SIZE: int

class Kernel:
    def run(self, batch: TextBatch, threads: int) -> NDArray[Any]: ...
    def changes(self, rows: Iterable[int]) -> dict[int, str]: ...

class Quality(Kernel):
    def __init__(
        self,
        *,
        gopher: bool,
        c4: bool,
        fineweb: bool,
        stop_words: Collection[str],
        min_line_words: int,
        max_word_length: int,
        require_end_mark: bool,
        remove_citations: bool,
        remove_javascript: bool,
        remove_policies: bool,
        short_line_length: int,
    ) -> None: ...

class Redactor(Kernel):
    def __init__(self, kinds: Collection[str]) -> None: ...

class Signer(Kernel): ...

class Overlap(Kernel):
    def __init__(self, items: list[bytes], n: int, coverage: float) -> None: ...
    def word_counts(self) -> list[float]: ...

class Bands:
    def __init__(self, width: int, rows: int, needed: int) -> None: ...
    def keys(self, signatures: NDArray[np.uint16], band: int) -> NDArray[np.uint64]: ...
    def add(self, signatures: NDArray[np.uint16]) -> NDArray[np.int64]: ...
