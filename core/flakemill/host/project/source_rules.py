"""prepare/sources/rules.toml, as Python applies it."""

import re
import tomllib

from flakemill.host import library

_RULES = tomllib.loads((library.folder() / "prepare/sources/rules.toml").read_text(encoding="utf-8"))
IGNORED = frozenset(_RULES["ignored"])


def holds_secret(url: str) -> bool:
    return any(re.search(rule, url.lower()) for rule in _RULES["secrets"])
