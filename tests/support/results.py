"""Result folders made without Nix."""

import json

from flakemill.builder.finish import finish
from flakemill.builder.gather import gather
from flakemill.results.integrity import files_in
from flakemill.results.manifest import NAME, FileEntry, Manifest


def make_result(folder, files=None, is_shard=False, **fields):
    """Write `files` into `folder`, and a manifest that lists all that is there, with `fields` as given."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in (files or {}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    listed = {name: FileEntry.of(path) for name, path in files_in(folder).items() if name != NAME}
    finish(folder, Manifest(name="datasets.test", files=listed), is_shard=is_shard)
    (folder / NAME).write_text(json.dumps(json.loads((folder / NAME).read_text()) | fields))
    return folder


def gather_result(shards, out, order=None):
    """Each folder in `shards` is a shard."""
    folders = {folder.name: str(make_result(folder, is_shard=True)) for folder in sorted(shards.iterdir())}
    nothing = {"source": None, "inputs": {}, "stored": []}
    gather({"shards": folders, "order": order or list(folders), **nothing}, out)
    return out
