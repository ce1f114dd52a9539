"""The format "files", in which each file is one record."""

from collections.abc import Iterator
from pathlib import Path

from flakemill.formats.names import Options, Record, Selection
from flakemill.formats.text import LONGEST_RECORD


def read_whole_file(path: Path, options: Options, selection: Selection) -> Iterator[tuple[int, Record]]:
    if not selection.takes(0, 1):
        return
    if path.stat().st_size > LONGEST_RECORD:
        options.reject(str(path), "too large", "it is larger than the limit of 512 MiB for a record.", 1)
    elif (content := path.read_bytes()).startswith(b"version https://git-lfs.github.com/spec/"):
        options.reject(str(path), "not fetched", "it is a Git LFS pointer. Run `git lfs pull`.", 1)
    else:
        yield 1, {"path": options.name or path.name, "bytes": content}
