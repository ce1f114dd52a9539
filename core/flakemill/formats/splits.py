"""Which split a file belongs to, by the conventions of the Hub and of `datasets`."""

import os
import re

from flakemill.errors import InvalidValueError, MissingFileError
from flakemill.formats.names import plain_name, warn
from flakemill.formats.partitions import DataFile, whole_source

USUAL_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev"], "validation"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
}
_WORD = re.compile(rf"(?<![^\W\d_])({'|'.join(USUAL_SPLITS)})(?=(?:set|data)?(?![^\W\d_]))")
_PIECES = ("data", "part", "shard", "chunk")  # which stand where a split would
_PUSHED = re.compile(r"(\w+(?:\.\w+)*)-\d{5}-of-\d{5}\b.*")


def warn_of_splits(name: str, files: list[DataFile]) -> None:
    splits = [split for split in map(split_of, files) if split]
    names = sorted(set(splits))
    # Among many documents, a few will have "test" or "training" in their names by chance.
    if len(names) > 1 and 2 * len(splits) >= len(files):
        warn(
            f"{name} holds the splits {', '.join(names)}, which were read as one. Name the files of one, "
            'or give read_records its name, as in split="train". split="all" reads them all.'
        )


def choose_split(files: list[DataFile], split: str) -> list[DataFile]:
    if not isinstance(split, str) or not split:
        raise InvalidValueError(f'split must be a name, such as "train", not {split!r}.')
    if split == "all" or not files:
        return files
    wanted, root = split.lower(), files[0].root
    splits = {file.path: split_of(file) or _exact(file.root.absolute().name) for file in files}
    chosen = [file for file in files if _is_in(file, splits[file.path], wanted)]
    names = sorted({name for name in splits.values() if name})
    if not chosen and wanted == "train" and len(names) < 2 and not any(map(_WORD.search, names)):
        if "shard" in os.environ:  # other shards may hold the real one
            warn(f'No name in {root} tells a split, so all of it was read as "train".')
        return files
    if not chosen:
        found = f"Its splits are {', '.join(names)}." if names else "No name in it tells a split."
        if not whole_source(root).get("hasData"):
            raise MissingFileError(f"{root} has no split {split!r}. {found}")
        warn(f"This shard is empty, as it has no file of the split {split!r}. {found}")
    elif len(joined := {name for file in chosen if (name := splits[file.path])}) > 1:
        warn(f"{root}: read {' and '.join(sorted(joined))} as the split {split!r}. To read one, name that.")
    elif unnamed := sorted({path for path, name in splits.items() if not name} - {f.path for f in chosen}):
        warn(f"{root}: left out {len(unnamed)} file(s) whose names tell no split, such as {unnamed[0]}.")
    return chosen


def _is_in(file: DataFile, split: str | None, wanted: str) -> bool:
    if wanted not in USUAL_SPLITS:
        return wanted in (split, plain_name(file.path).stem, *_folders(file))
    # A repository that was pushed to the Hub can have both "dev" and "validation", so its names are exact.
    is_exact = file.path.name.lower().startswith(f"{split}-") and _PUSHED.match(file.path.name)
    return wanted == split or (not is_exact and wanted == USUAL_SPLITS.get(split or ""))


def split_of(file: DataFile) -> str | None:
    """As it is written. The surest signs come first, and inner folders before outer ones."""
    name, folders = file.path.name.lower(), _folders(file)
    pushed = match[1] if (match := _PUSHED.fullmatch(name)) else None
    if pushed == "data" and name.endswith(".arrow") and folders:  # DatasetDict.save_to_disk
        return folders[0]
    if pushed and _WORD.search(pushed):
        return pushed
    parted = re.sub("(?<=[a-z])(?=[A-Z])", " ", file.path.name).lower()  # as in reviewsTest.csv
    words = (word[0] for part in (parted, *folders) if (word := _WORD.search(part)))
    return next(filter(None, map(_exact, folders)), None) or next(
        words, None if pushed in _PIECES else pushed
    )


def _folders(file: DataFile) -> list[str]:
    return [part.lower().removeprefix("split=") for part in file.path.relative_to(file.root).parts[-2::-1]]


def _exact(folder: str) -> str | None:
    return folder.lower() if folder.lower() in USUAL_SPLITS else None
