"""Pinning through fsspec's drivers: S3 on moto, archives, and a stand-in for Google's buckets."""

import gzip
import hashlib
import io
import random
import tarfile
import zipfile

import fsspec
import pytest
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from flakemill.builder.narhash import sri
from flakemill.errors import FetchError
from flakemill.fetch.transfer import Client, Progress
from flakemill.host.sources.location import Location
from flakemill.host.sources.pinning import pin_location
from support.bucket import bucket_server


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def pinned(url):
    """The files as a build would read them, from the block that `pin` gives."""
    fsspec.get_filesystem_class("s3").clear_instance_cache()  # each command starts with no listing
    src = pin_location(url, None)
    location = Location(src["location"])
    files = {path: b"".join(location.read(path, Client(Progress()))) for path in src["files"]}
    assert {path: sri(hashlib.sha256(data).hexdigest()) for path, data in files.items()} == src["files"]
    return files


def test_folder_markers_and_versions(monkeypatch, tmp_path):
    with bucket_server(monkeypatch, tmp_path) as bucket:
        bucket.client.put_bucket_versioning(Bucket="corpus", VersioningConfiguration={"Status": "Enabled"})
        for marker in "top", "top/", "top/2026", "top/2026_$folder$", "top/none/", "top/empty.txt":
            bucket.put(marker, b"")
        old = bucket.client.put_object(Bucket="corpus", Key="top/2026/a.txt", Body=b"first")["VersionId"]
        bucket.put("top/2026/a.txt", b"later")
        files = {"2026/a.txt": b"later", "empty.txt": b""}
        assert pinned("s3://corpus/top") == pinned("s3://corpus/top/") == files
        assert pinned("s3://corpus/") == {f"top/{path}": data for path, data in files.items()}
        assert pinned("s3://corpus/top/empty.txt") == {"empty.txt": b""}
        assert pinned("s3://corpus/top/2026/a.txt") == {"a.txt": b"later"}
        assert pinned(f"s3://corpus/top/2026/a.txt?versionId={old}") == {"a.txt": b"first"}
        bucket.put("top/2026", b"data")
        for url in "s3://corpus/top", "s3://corpus/top/2026":
            with pytest.raises(FetchError, match="top/2026 is both a file and a folder"):
                pinned(url)


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_a_driver_whose_root_is_empty(tmp_path, kind):
    files = {f"{'d/' * (n % 2)}{n}.bin": random.Random(n).randbytes(300_000) for n in range(16)}
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as zipped, tarfile.open(tmp_path / "all.tar", "w") as tar:
        for name, data in files.items():
            zipped.writestr(name, data)
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    archive = tmp_path / f"all.{kind}"
    assert pinned(f"{kind}://::{archive}") == files
    assert pinned(f"{kind}://d::{archive}") == {name[2:]: files[name] for name in files if "/" in name}
    assert pinned(f"{kind}://0.bin::{archive}") == {"0.bin": files["0.bin"]}
    assert pinned(f"{kind}://d/1.bin::{archive}") == {"1.bin": files["d/1.bin"]}


TEXT = b"".join(b"line %d\n" % number for number in range(5000))


class Unpacking(AbstractFileSystem):
    """It lists the stored size, and serves the text whatever range is asked for."""

    class File(AbstractBufferedFile):
        def _fetch_range(self, start, end):
            return TEXT

    protocol = "unpacking"

    def info(self, path, **_):
        return {"name": path, "type": "file", "size": len(gzip.compress(TEXT)), "contentEncoding": "gzip"}

    def _open(self, path, mode="rb", block_size=None, **_):
        return self.File(self, path, mode, block_size)


def test_an_object_that_is_served_unpacked_is_whole_or_refused(monkeypatch):
    fsspec.register_implementation("unpacking", Unpacking)
    with pytest.raises(FetchError, match="Content-Encoding: gzip"):
        pinned("unpacking://lake/a.txt")
    monkeypatch.setattr(Unpacking, "cat_file", lambda self, path: TEXT)  # as gcsfs asks with no range
    assert pinned("unpacking://lake/a.txt") == {"a.txt": TEXT}
