"""A step's working directory: laying it out, and telling what the commands made in it."""

import json
import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from flakemill._files import GIVEN_TIME, StrPath, sha256_of
from flakemill.builder.attributes import Attributes, run_builder
from flakemill.builder.exact import with_floats
from flakemill.errors import BuildError

CONFIGURATION = "config.json"


def entries(folder: Path) -> Iterator[Path]:
    """Files, links and empty folders below `folder`, in sorted order. Links are not followed."""
    for path in sorted(folder.iterdir()):
        if path.name == "__pycache__":
            continue
        if path.is_dir() and not path.is_symlink() and any(path.iterdir()):
            yield from entries(path)
        else:
            yield path


def link_files(links: Mapping[str, StrPath], folder: Path) -> None:
    """Real folders and a link for each file, because `os.walk` and `load_dataset` skip linked folders."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, target in links.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(target)


def copy_scripts(scripts: Path, work: Path, option: str) -> dict[str, str]:
    """Copy `scripts` into `work`, writable, and return each file's SHA-256."""
    hashes = {}
    for source in entries(scripts):
        name = source.relative_to(scripts)
        target = work / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if not source.exists():
            raise BuildError(
                f"{option}: `{name}` is a link to a place outside that folder, "
                "which the step cannot see. Put the file itself there."
            )
        if source.is_symlink() and source.is_dir():
            target.symlink_to(source.readlink())
        elif source.is_dir():
            target.mkdir()
        else:
            shutil.copyfile(source, target)
            target.chmod(source.stat().st_mode | 0o200)
            hashes[name.as_posix()] = sha256_of(source)
    return hashes


def lay_out(work: Path, inputs: dict[str, str], configuration: object, option: str = "") -> None:
    """Give `work` its `inputs/NAME` links and its config.json."""
    for name, is_needed in (("inputs", bool(inputs)), (CONFIGURATION, configuration is not None)):
        if is_needed and os.path.lexists(work / name):
            raise BuildError(
                f"{option}.directoryPath: holds `{name}`, which flakemill has to make. Rename it."
            )
    for name, folder in inputs.items():
        (work / "inputs").mkdir(exist_ok=True)
        (work / "inputs" / name).symlink_to(folder)
    if configuration is not None:
        text = json.dumps(configuration, indent=2, sort_keys=True, ensure_ascii=False)
        (work / CONFIGURATION).write_text(text + "\n", encoding="utf-8")


def mark_given(work: Path) -> dict[Path, object]:
    """Note what is in `work` before the commands run."""
    for path in entries(work):
        os.utime(path, (GIVEN_TIME, GIVEN_TIME), follow_symlinks=False)
    return {path: _state(path) for path in entries(work)}


def _state(path: Path) -> object:
    # The time is not enough: `mv` and `cp -p` give one file the time of another.
    status = path.lstat()
    return status.st_mtime_ns, status.st_ino, sha256_of(path) if stat.S_ISREG(status.st_mode) else None


def made_since(work: Path, given: Mapping[Path, object]) -> list[Path]:
    """What the commands created, wrote to or replaced, relative to `work`."""
    made = (path for path in entries(work) if path not in given or given[path] != _state(path))
    return [path.relative_to(work) for path in made]


def build(attributes: Attributes, out: Path) -> None:
    """What a step is given, as a store path for its shell."""
    out.mkdir()
    lay_out(out, attributes["inputs"], with_floats(attributes["configuration"]))


if __name__ == "__main__":
    run_builder(build)
