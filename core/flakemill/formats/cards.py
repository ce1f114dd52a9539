"""The configurations that a Hub dataset's README declares, with the files of their splits."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

import msgspec

from flakemill.errors import FormatError

_FRONT_MATTER = re.compile(r"\ufeff?\s*---[ \t\r]*\n(.*?)\n---", re.DOTALL)


class _Split(msgspec.Struct):
    split: str | int
    path: str | list[str]


class _Declared(msgspec.Struct):
    config_name: str | int | float = "default"
    data_files: str | list[str | _Split] | dict[str, str | list[str]] | None = None
    data_dir: str | None = None
    default: bool = False


class _Card(msgspec.Struct):
    configs: list[str | _Declared] | None = None  # old cards list only names
    dataset_info: _Declared | list[_Declared] | None = None


class Configuration(msgspec.Struct, frozen=True):
    name: str
    is_default: bool
    splits: dict[str | None, list[str]]  # None has the files whose split is left to their names


def configurations(card: str, names: Sequence[str]) -> list[Configuration]:
    """Those that have any of these files."""
    declared, ordered = _declared(card), sorted(names)
    default = next((it for it in declared if it.default), None) or next(
        (it for it in declared if it.config_name == "default" or len(declared) == 1), None
    )
    found = []
    for config in declared:
        splits: dict[str | None, list[str]] = {}
        for split, pattern in _patterns(config):
            if matches := _matching(f"{config.data_dir or ''}/{pattern}", ordered):
                splits.setdefault(split, []).extend(matches)
        if splits:
            found.append(Configuration(str(config.config_name), config is default, splits))
    return found


def front_matter(card: str) -> str | None:
    """The YAML at a README's top, if it speaks of configurations."""
    front = _FRONT_MATTER.match(card)
    return front[1] if front and re.search("config_name|configs", front[1]) else None


def _declared(card: str) -> list[_Declared]:
    if not (front := front_matter(card)):
        return []
    import yaml

    try:
        parsed = msgspec.convert(yaml.load(front, getattr(yaml, "CSafeLoader", yaml.SafeLoader)), _Card)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise FormatError(f"README.md does not declare its configurations properly: {error}") from None
    described = parsed.dataset_info if isinstance(parsed.dataset_info, list) else []
    return [_Declared(it) if isinstance(it, str) else it for it in parsed.configs or described]


def _patterns(config: _Declared) -> Iterator[tuple[str | None, str]]:
    files = config.data_files
    if files is None:
        files = "**" if config.data_dir or config.config_name == "default" else f"**/{config.config_name}/**"
    if isinstance(files, dict):
        files = [_Split(*item) for item in files.items()]
    for entry in [files] if isinstance(files, str) else files:
        split, paths = (None, entry) if isinstance(entry, str) else (str(entry.split), entry.path)
        yield from ((split, path) for path in ([paths] if isinstance(paths, str) else paths))


def _matching(pattern: str, ordered: list[str]) -> list[str]:
    """Only the names with the pattern's beginning are tried, as a card may have thousands of patterns."""
    from fsspec.utils import glob_translate

    parts = [part for part in pattern.split("/") if part not in ("", ".")]
    pattern = "/".join(part if part == "**" else re.sub(r"\*+", "*", part) for part in parts)
    start = re.split(r"[*?[]", pattern)[0]
    near = takewhile(lambda name: name.startswith(start), islice(ordered, bisect_left(ordered, start), None))
    return list(filter(re.compile(glob_translate(pattern)).match, near))
