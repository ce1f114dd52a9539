"""The files that a path with `{split}` and `{part}` stands for."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count, takewhile
from pathlib import Path
from typing import BinaryIO

from flakemill._files import atomic_write
from flakemill._unfinished import Mark
from flakemill.errors import InvalidValueError

_FIELD = re.compile(r"\{split\}|\{part\}")


class OutputFiles:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.has_splits, self.has_parts = "{split}" in str(path), "{part}" in str(path)
        self.folder = next(folder for folder in path.parents if not _FIELD.search(str(folder)))
        self._writes = ExitStack()
        self._opened: dict[str, int] = {}  # how many files each split has

    @contextmanager
    def together(self) -> Iterator[None]:
        """The files appear when the block has ended without an error."""
        self.folder.mkdir(parents=True, exist_ok=True)
        mark = Mark(self.path)  # for while the records wait on disk, and no file has been begun
        try:
            with self._writes:
                yield
            mark.clear()
        finally:
            mark.give_up()
        # The last parts of an earlier, longer run would be read as data of this one.
        for split, opened in self._opened.items() if self.has_parts else ():
            for stale in takewhile(Path.is_file, (self._name(split, part) for part in count(opened))):
                stale.unlink()

    def files_of(self, split: str) -> Iterator[BinaryIO]:
        """One part after another. Asking for the next one closes the last."""
        if self.has_splits and not re.fullmatch(r"[^./\0][^/\0]*", split):
            raise InvalidValueError(
                f"{self.path}: {split!r} cannot be part of a file's name. Rename the split."
            )
        for part in count():
            target = self._name(split, part)
            if target.is_dir():
                raise InvalidValueError(f"{target} is a folder.")
            target.parent.mkdir(parents=True, exist_ok=True)
            self._opened[split] = part + 1
            file = self._writes.enter_context(atomic_write(target))
            yield file
            file.close()

    def _name(self, split: str, part: int) -> Path:
        return Path(_FIELD.sub(lambda it: split if it[0] == "{split}" else f"{part:05d}", str(self.path)))
