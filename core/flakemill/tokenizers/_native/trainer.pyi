from collections.abc import Callable, Sequence
from typing import final

@final
class Trainer:
    def __init__(self, pattern: str, threads: int) -> None: ...
    def feed(self, texts: object, progress: Callable[[int], object] | None = None) -> None: ...
    def merges(
        self,
        limit: int,
        min_freq: int = 1,
        reserved: Sequence[bytes] = (),
        progress: Callable[[int], object] | None = None,
    ) -> list[tuple[bytes, bytes]]: ...
