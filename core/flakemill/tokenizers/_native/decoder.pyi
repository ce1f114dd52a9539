from collections.abc import Iterable

class Decoder:
    def __init__(self, tokens: list[bytes], special: Iterable[int]) -> None: ...
