from collections.abc import Sequence

class Pieces:
    def __init__(
        self,
        tokens: list[bytes],
        unknown: int = 0,
        *,
        scores: Sequence[float] | None = None,
        byte_ids: Sequence[int] | None = None,
        prefix: bytes | None = None,
        longest_word: int = 0,
    ) -> None: ...
