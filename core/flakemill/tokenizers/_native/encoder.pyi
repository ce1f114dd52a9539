from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flakemill.tokenizers._native.merges import Merges
from flakemill.tokenizers._native.normalizer import Normalizer
from flakemill.tokenizers._native.pieces import Pieces

class Encoder:
    def __init__(
        self,
        tokens: Sequence[bytes],
        model: Merges | Pieces | Sequence[tuple[int, int, int]] | NDArray[Any],
        *,
        pattern: str = "gpt2",
        special: Iterable[int] = (),
        prefix_space: bool = False,
        ignore_merges: bool = False,
        added: dict[bytes, int] | None = None,
        normalizer: Normalizer | None = None,
        spacing: tuple[bool | str, ...] | None = None,  # a `Spacing`
        watch: Iterable[bytes] = (),
        watch_normal: Iterable[bytes] = (),
        cut_after: bytes | None = None,
    ) -> None: ...
    def encode(self, text: str) -> list[int]: ...
    def encode_normal(self, text: str, at_start: bool) -> list[int]: ...
    def encode_ordinary(self, text: object) -> list[int] | None: ...
    def encode_batch(
        self,
        texts: object,
        threads: int,
        *,
        before: Sequence[int] = (),
        after: Sequence[int] = (),
        careful: Callable[[str], Sequence[int] | None] | None = None,
    ) -> tuple[NDArray[np.uint16] | NDArray[np.uint32], NDArray[np.int64]]: ...
    def decode(self, ids: Iterable[int], skip_special: bool = False) -> str: ...
    def decode_bytes(self, ids: Iterable[int], skip_special: bool = False) -> bytes: ...

def encode(
    self: Any, text: str, *, add_special_tokens: bool = True, allow_special: bool | None = None
) -> list[int]: ...
