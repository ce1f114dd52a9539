"""The user's own settings, which hold for every project: config.toml."""

import os
import tomllib
from pathlib import Path
from typing import Any

from flakemill.errors import FormatError

_TABLES = {"mirrors", "clusters"}
_EXAMPLE = '[mirrors]\n"s3://bucket/crawl" = "/mnt/crawl"\n[clusters.ours]\ncache = "/shared/cache"'


def file() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "flakemill", "config.toml")


def table(name: str) -> dict[str, Any]:
    try:
        tables = tomllib.loads(file().read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise FormatError(f"{file()} is not valid TOML: {error}. It should look like:\n{_EXAMPLE}") from None
    if not all(key in _TABLES and isinstance(value, dict) for key, value in tables.items()):
        raise FormatError(f"{file()} takes the tables `mirrors` and `clusters`, as in:\n{_EXAMPLE}")
    return dict(tables.get(name, {}))
