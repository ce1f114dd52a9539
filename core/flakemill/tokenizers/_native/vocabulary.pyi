import numpy as np
from numpy.typing import NDArray

def read_vocabulary(file: bytes) -> tuple[bytes, list[bytes], NDArray[np.int64]] | None: ...
