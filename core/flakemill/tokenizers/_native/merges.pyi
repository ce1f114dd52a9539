from collections.abc import Collection, Sequence
from typing import Any

from numpy.typing import NDArray

class Merges:
    def __init__(
        self,
        tokens: list[bytes],
        merges: Sequence[tuple[int, int, int]] | NDArray[Any],
        special: Collection[int],
        *,
        byte_ids: Sequence[int] | None = None,
        unknown: int | None = None,
        fuse_unknown: bool = False,
    ) -> None: ...
