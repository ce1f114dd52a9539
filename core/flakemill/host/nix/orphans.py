"""Keeping Nix from building on when flakemill has been killed."""

import signal
import sys
from collections.abc import Callable

_PR_SET_PDEATHSIG = 1


def ending_with_us() -> Callable[[], object] | None:
    """A `preexec_fn` by which Linux ends the child with us. Left alone, it would hold the result's lock."""
    if sys.platform != "linux":
        return None
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))
