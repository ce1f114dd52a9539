from flakemill.curation._native import kernels

LEXBOR_FUNCTIONS: list[str]
REASONS: list[str | None]

class Extractor(kernels.Kernel):
    def __init__(self, addresses: list[int]) -> None: ...
