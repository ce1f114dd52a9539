"""`--out` on a cluster: workers write a result as plain files, each those of one shard."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory

from flakemill.errors import BuildError
from flakemill.host import nix
from flakemill.host.cluster import outlines, transfer
from flakemill.host.cluster.cache import STORE
from flakemill.host.cluster.dispatch import Dispatch
from flakemill.host.cluster.shared_folder import SharedFolder
from flakemill.host.cluster.workshop import Workshop
from flakemill.host.handover import replacing
from flakemill.host.nix import serve
from flakemill.results.checked import followed
from flakemill.results.history import PRIVATE_FILES, for_sharing
from flakemill.results.integrity import files_in
from flakemill.results.manifest import NAME, Manifest

Links = dict[str, str]  # the place in the store of each file to write


def write(path: str, target: str, dispatch: Dispatch) -> None:
    manifest = outlines.whole_manifest(dispatch.cache, path)
    with _prepared(SharedFolder(target), manifest) as (folder, written):
        first = dispatch.submit("out", dispatch.order(f"writing {folder}", _write_own, (path, folder.text)))
        for other, links in dispatch.wait()[first].items():
            if links := {name: place for name, place in links.items() if name not in written}:
                label = f"writing {folder}/{next(iter(links))}"
                dispatch.submit("out", dispatch.order(label, _write_linked, (other, links, folder.text)))
        dispatch.wait()


@contextmanager
def _prepared(target: SharedFolder, manifest: Manifest | None) -> Iterator[tuple[SharedFolder, set[str]]]:
    """Where to write, and what an earlier try wrote there.

    A folder is moved into place when it is whole. A bucket cannot do that. There the manifest comes first,
    so that no reader takes some of the files for all.
    """
    with TemporaryDirectory() as scratch:
        if manifest:
            for_sharing(manifest).write(Path(scratch))
        text = Path(scratch, NAME).read_bytes() if manifest else None
    if not target.is_local:
        written = set(target.sizes())
        if written and not (text and target.read(NAME) == text):
            raise BuildError(f"{target} holds other files already. Name a new place, or empty this one.")
        if text:
            target.write(NAME, [text])
        yield target, written
        return
    with replacing.scratch_beside(Path(target.text)) as beside:
        copy = SharedFolder(str(beside / "copy"))
        (beside / "copy").mkdir()
        if text:
            copy.write(NAME, [text])
        yield copy, set()
        replacing.require_replaceable(Path(target.text))
        replacing.replace_folder(beside / "copy", Path(target.text))


def _write_own(argument: tuple[str, str], workshop: Workshop) -> dict[str, Links]:
    """Write the result's own files. Returns its links, by the store path that they lead to."""
    (path, target), cache = argument, workshop.cache
    behind = cache.closure([path])
    with serve.opened() as store:
        entry = behind.pop(path, None) or cache.required(path)
        outlines.add({}, behind, store, workshop.stand_ins)
        transfer.fetch([path], cache, store)
    root, linked = nix.real_path(path), defaultdict[str, Links](dict)
    for file in root.rglob("*"):
        name, leads_to = file.relative_to(root).as_posix(), str(file.readlink()) if file.is_symlink() else ""
        if entry.manifest_hash and file.name in PRIVATE_FILES:
            continue
        if leads_to.startswith(STORE):
            linked[str(PurePath(*PurePath(leads_to).parts[:4]))][name] = leads_to
        elif leads_to or file.is_file():
            _copy(file, name, SharedFolder(target))
    return dict(linked)


def _write_linked(argument: tuple[str, Links, str], workshop: Workshop) -> None:
    path, links, target = argument
    with serve.opened() as store:
        transfer.fetch([path], workshop.cache, store)
    for name, place in links.items():
        _copy(followed(nix.real_path(place)), name, SharedFolder(target))


def _copy(source: Path, name: str, target: SharedFolder) -> None:
    inside = (
        {f"{name}/{it}": file for it, file in files_in(source).items()} if source.is_dir() else {name: source}
    )
    for each, file in inside.items():
        with file.open("rb") as content:
            target.write(each, iter(partial(content.read, serve.CHUNK), b""))
        if target.is_local and os.access(file, os.X_OK):
            Path(target.text, each).chmod(0o755)
