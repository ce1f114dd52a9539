"""Finds the library that is reading a dataset, where what is right depends on it.

PyTorch's protocol tells a dataset nothing of its reader, so the call stack is all there is to go by. A forked
worker inherits that stack.
"""

import sys
from types import FrameType


def calling_frame(module: str) -> FrameType | None:
    """The innermost call that `module` has in progress on this thread."""
    frame: FrameType | None = sys._getframe(1) if module in sys.modules else None
    while frame and frame.f_globals.get("__name__") != module:
        frame = frame.f_back
    return frame
