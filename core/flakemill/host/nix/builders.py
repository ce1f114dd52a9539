"""Starting a derivation's builder ourselves, outside Nix."""

import json
import re

from flakemill.host.nix import programs, store_paths

_COMMAND = re.compile(r'\],"[^"]+",("[^"]+"),(\[(?:"(?:[^"\\]++|\\.)*+",?)*\]),\[\(')


def command_of(derivation: str) -> list[str]:
    """Its builder, and the arguments."""
    text = store_paths.real_path(derivation).read_text("utf-8", "surrogateescape")
    builder, arguments = _COMMAND.findall(text)[0]
    return [json.loads(builder), *json.loads(arguments, strict=False)]


def launcher(builder: str) -> list[str]:
    """What goes before it. The paths of a private store exist only for what Nix starts."""
    if str(store_paths.real_path(builder)) == builder:
        return []
    return programs.command("nix", "shell", "--offline", builder, "--command")
