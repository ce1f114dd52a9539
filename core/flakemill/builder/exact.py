"""Reading the floats that prepare/lib/exact.nix has spelt out."""

import math
from typing import Any

_TAG = "flakemill:float"


def with_floats(value: Any) -> Any:
    if isinstance(value, list):
        return [with_floats(item) for item in value]
    if not isinstance(value, dict):
        return value
    if _TAG in value:
        whole, exponent = value[_TAG].split()
        return math.ldexp(float(whole), int(exponent))
    return {key: with_floats(item) for key, item in value.items()}
