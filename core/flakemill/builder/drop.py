"""Choosing the files that `drop` names, and copying them into the result."""

import glob
import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from flakemill._sequences import listed
from flakemill.builder.workspace import entries
from flakemill.errors import BuildError
from flakemill.records.accounts import ledger
from flakemill.results import manifest

_LISTED = 12
_CHUNK = 1 << 20


def select(drop: Sequence[str], work: Path, made: Sequence[Path], option: str) -> list[Path]:
    """The files and empty folders to keep, relative to `work`."""
    kept: set[Path] = set()
    links = {path for path in made if (work / path).is_symlink()}
    for entry in drop:
        # A file that is really called `a[1].txt` wins over the glob that its name spells.
        found = [entry] if os.path.lexists(work / entry) else glob.glob(entry, root_dir=work, recursive=True)  # noqa: PTH207
        matches = {Path(name) for name in found}
        chosen = [path for path in made if not matches.isdisjoint([path, *path.parents])]
        for match in sorted(matches):
            _require_inside(match, work, option)
            if not links.isdisjoint(match.parents):
                chosen.append(match)
        if not chosen:
            raise BuildError(f"{option}.drop: {_not_made(entry, bool(matches), made)}")
        for path in chosen:
            kept.update(_expand(path, work, option))
    for name, what in (manifest.NAME, "manifest"), (ledger.NAME, "ledger"):
        if Path(name) in kept:
            raise BuildError(f"{option}.drop: `{name}` is the name of the {what}. Rename that file.")
    return sorted(kept)


def _not_made(entry: str, exists: bool, made: Sequence[Path]) -> str:
    names = listed(list(map(str, made)), _LISTED) or "nothing"
    fix = (
        "It came with directoryPath; `touch` it in the commands to keep it as it is."
        if exists
        else "Correct the entry or the commands."
    )
    return f"the commands did not make `{entry}`. They made: {names}. {fix}"


def _require_inside(path: Path, work: Path, option: str) -> None:
    if not Path(os.path.realpath(work / path)).is_relative_to(work.resolve()):
        raise BuildError(
            f"{option}.drop: `{path}` points outside the working directory. Copy it in with `cp -rL`."
        )


def _expand(path: Path, work: Path, option: str) -> Iterator[Path]:
    """`path` itself, or what lies below it if it is a link to a folder."""
    _require_inside(path, work, option)
    full = work / path
    try:
        str(path).encode()
    except UnicodeEncodeError:
        raise BuildError(f"{option}.drop: the name {os.fsencode(path)!r} is not UTF-8. Rename it.") from None
    if full.is_dir() and any(full.iterdir()):
        if any(full.resolve() == (work / above).resolve() for above in path.parents):
            raise BuildError(f"{option}.drop: `{path}` is a link to a folder that holds it. Remove the link.")
        for child in entries(full):
            yield from _expand(child.relative_to(work), work, option)
    elif full.is_file() or full.is_dir():
        yield path
    else:
        raise BuildError(f"{option}.drop: `{path}` is a broken link, a pipe or a socket. Leave it out.")


def copy_out(
    kept: Sequence[Path], work: Path, out: Path, toolchain: Sequence[str], option: str
) -> dict[str, manifest.FileEntry]:
    """Copy the kept files to `out`, and return each one's size and SHA-256."""
    out.mkdir(exist_ok=True)
    files = {}
    store = os.path.commonprefix(toolchain).encode()  # noqa: RUF071
    for path in kept:
        source, target = work / path, out / path
        if source.is_dir():
            target.mkdir(parents=True, exist_ok=True)
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        digest = hashlib.sha256()
        with source.open("rb") as reader, target.open("wb") as writer:
            while chunk := reader.read(_CHUNK):
                # Only for a clear message: Nix's own check also sees a path that spans two chunks.
                # On token files, rfind takes half the time of `in`.
                if chunk.rfind(store) >= 0 and any(item.encode() in chunk for item in toolchain):
                    raise BuildError(
                        f"{option}.drop: `{path}` names the toolchain's store path, as compiled files and "
                        "tracebacks do, so the result would depend on the whole toolchain. Leave it out."
                    )
                digest.update(chunk)
                writer.write(chunk)
        target.chmod(source.stat().st_mode & 0o755)
        files[path.as_posix()] = manifest.FileEntry(target.stat().st_size, digest.hexdigest())
    return files
