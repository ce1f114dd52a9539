"""Which split a file's name tells, by the conventions of the Hub and of `datasets`.

prepare/steps/source-files.nix works out `tell_splits` too, for shards that see one file each.
"""

import re
from collections.abc import Sequence

from flakemill.formats.names import RULES, format_of

USUAL_SPLITS: dict[str, str] = RULES["splitWords"]
PUSHED = re.compile(RULES["pushed"])  # as `push_to_hub` names its files
_PIECES = re.compile(RULES["pieces"])  # words that stand where a split would
_WORD = re.compile(rf"(?<![a-z])({'|'.join(USUAL_SPLITS)})(?:set|data)?(?![a-z])")
_CAPITALISED = re.compile("|".join(word.title() for word in USUAL_SPLITS))  # as in reviewsTest.csv
_EXACT = re.compile(rf"(?:split=)?({'|'.join(USUAL_SPLITS)})[^a-z]*")
_NUMBERS = re.compile(r"[0-9a-f-]{16,}|-of-|\d+")


def split_of(name: str) -> str | None:
    """As it is written. The surest signs come first, and inner folders before outer ones."""
    file, *folders = name.lower().split("/")[::-1]
    pushed = str(match[1]) if (match := PUSHED.fullmatch(file)) else None
    if pushed == "data" and file.endswith(".arrow") and folders:  # DatasetDict.save_to_disk
        return folders[0]
    if pushed and _PIECES.fullmatch(pushed):
        pushed = None
    if pushed and _WORD.search(pushed):
        return pushed
    if exact := next(filter(None, map(_EXACT.fullmatch, folders)), None):
        return str(exact[1])
    for part in _CAPITALISED.sub(r" \g<0>", name).lower().split("/")[::-1]:
        if words := _WORD.findall(part):
            # A name such as train_test is not for training.
            return str(min(words, key=lambda word: USUAL_SPLITS[word] == "train"))
    return pushed


def tell_splits(names: Sequence[str]) -> bool:
    splits = {name: split for name in names if (split := split_of(name))}
    named = [name for name, split in splits.items() if _WORD.search(split)]
    if len({split for split in splits.values() if not _WORD.search(split)}) > 1:
        return True  # one alone, as in corpus-00000-of-00002.parquet, only names the data
    # Among many documents, a few have "test" or "training" in their titles by chance.
    return 2 * len(named) >= len(names) or not all(map(_may_be_title, named))


def _may_be_title(name: str) -> bool:
    *folders, file = name.lower().split("/")
    is_exact = any(map(_EXACT.fullmatch, [*folders, file.partition(".")[0]])) or PUSHED.fullmatch(file)
    return format_of(file) in ("text", None) and not file.endswith(".bin") and not is_exact


def series_of(name: str) -> str:
    """What is left of a path without its shard, split, partitions, numbers and suffixes, such as "clean"."""
    *folders, file = re.sub("^shards/[^/]+/", "", name).split("/")
    path = "/".join([*(folder for folder in folders if "=" not in folder), file.partition(".")[0]])
    plain = _WORD.sub(" ", _NUMBERS.sub(" ", _CAPITALISED.sub(r" \g<0>", path).lower()))
    words = re.findall(r"[^\W_]+", plain)
    return "_".join(word for word in words if not _PIECES.fullmatch(word) and word != split_of(name))
