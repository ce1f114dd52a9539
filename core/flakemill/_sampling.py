"""How `flakemill try` tells `read_records` to stop after the first records of a step's source."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

DEFAULT_LIMIT = 1000
_VARIABLE = "FLAKEMILL_SAMPLE"


def variables(limit: int, folders: Iterable[Path]) -> dict[str, str]:
    """With these, a call that reads from one of the folders gives `limit` records. 0 is no limit."""
    return {_VARIABLE: json.dumps([limit, [str(folder.resolve()) for folder in folders]])}


def limit_for(files: Iterable[Path]) -> int:
    """That of a call which reads these files, whose folders are resolved."""
    limit, folders = json.loads(os.environ.get(_VARIABLE) or "[0, []]")
    return int(limit) if limit and any(it.is_relative_to(top) for it in files for top in folders) else 0
