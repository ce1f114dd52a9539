"""A folder or a bucket, listed and read with the user's own credentials."""

import os
import re
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import fsspec

from flakemill.errors import FetchError
from flakemill.fetch.transfer import Client, UnavailableError, without_secrets
from flakemill.formats import table_logs
from flakemill.host.project.source_rules import IGNORED

_BLOCK, _CHUNK = 16 << 20, 1 << 20
# What drivers call the facts that change whenever a file does.
_VERSION_KEYS = ("ETag", "etag", "generation", "LastModified", "last_modified", "mtime", "modify", "blob_id")
_OBJECT_VERSION = re.compile(r"(?i)(\?(versionid|generation)=.*|#\d+)$")
_CREDENTIALS_ADVICE = (
    "Check your credentials (AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY) and, for a server "
    "other than Amazon's, AWS_ENDPOINT_URL. For a public bucket, set FSSPEC_S3_ANON=true."
)


@dataclass(frozen=True)
class FileState:
    size: int | None  # None where an object is stored compressed and served unpacked
    version: str | None  # the same only while the file is; None where that cannot be told


def _absolute(text: str) -> str:
    if text.startswith("file://"):
        text = unquote(text.removeprefix("file://").removeprefix("localhost"))
    # Links are kept, since /data may lead to another disk on each machine.
    return text if "://" in text else os.path.abspath(Path(text).expanduser())  # noqa: PTH100


class Location:
    def __init__(self, text: str) -> None:
        self.text = _absolute(text)  # as a flake states it
        self.is_local = self.text.startswith("/")
        self._is_s3 = self.text.startswith(("s3://", "s3a://"))
        with self._explained():
            local = fsspec.filesystem("file"), self.text
            opened = local if self.is_local else fsspec.core.url_to_fs(self.text)
        self._files: Any = opened[0]
        self._root: str = opened[1]
        if self._root.strip("/"):  # but sftp://host/ is the root, and sftp://host the user's home
            self.text, self._root = self.text.rstrip("/"), self._root.rstrip("/")
        self._is_object_store: bool = self._files.async_impl
        self._names_version = getattr(self._files, "version_aware", False) and _OBJECT_VERSION.search(text)
        self._one_at_a_time = threading.Lock()

    def __str__(self) -> str:
        return without_secrets(self.text)

    def exists(self) -> bool:
        with self._explained():
            return self._kind() is not None

    def as_file(self) -> "tuple[Location, str] | None":
        """Its folder and its name, if this is one file."""
        with self._explained():
            if self._kind() != "file":
                return None
        if self._names_version:  # which its folder would not
            return self, _OBJECT_VERSION.sub("", self.text).rpartition("/")[2]
        # In zip://a.txt::s3://bucket/all.zip, the file's name ends the first URL.
        url, *outer = [self.text] if self.is_local else re.split("::(?![^[]*])", self.text)
        folder, slash, name = url.rpartition("/")
        return Location("::".join([folder + slash, *outer])), name

    def _kind(self) -> str | None:
        try:  # fsspec's `exists` and `isfile` take a refusal for a no
            facts = self._files.info(self._root)
        except FileNotFoundError:
            return None
        if facts["type"] == "file" and self._is_object_store and not self._names_version:
            with suppress(PermissionError):  # one may have the right to read an object, and not to list
                if self._listing():
                    self._require_marker("", facts)
                    return "directory"
        return str(facts["type"])

    def paths(self) -> dict[str, dict[str, Any]]:
        """Every file below here, with what the driver knows of it."""
        with self._explained():
            if self.is_local:
                return {path: {} for path in _walk(self._root)}
            found = self._listing()
        # Tools mark a bucket's folders with empty objects: under the folder's name, or that with an ending.
        folders = {path[: slash.start()] for path in found for slash in re.finditer("/", path)}
        for path in sorted(folders & found.keys()):
            self._require_marker(path, found[path])
        return {
            path: facts
            for path, facts in found.items()
            if path not in folders and not (path.endswith(("/", "_$folder$")) and not facts["size"])
            if IGNORED.isdisjoint(path.split("/"))
        }

    def require_outside_tables(self) -> None:
        def has_match(pattern: str) -> bool:
            with self._explained(), suppress(PermissionError):  # one's rights may end at this folder
                return bool(self._files.glob(pattern))
            return False

        table_logs.require_outside_tables(self._root, has_match)

    def _listing(self) -> dict[str, dict[str, Any]]:
        # Object stores list all at once. Other drivers walk, and would skip a folder they cannot read.
        strict = {} if self._is_object_store else {"on_error": "raise"}
        start = f"{self._root.strip('/')}/".lstrip("/")
        return {
            path: facts
            for name, facts in self._files.find(self._root, detail=True, **strict).items()
            if facts["type"] != "directory" and name.lstrip("/").startswith(start)
            if (path := name.lstrip("/").removeprefix(start))
        }

    def _require_marker(self, path: str, facts: dict[str, Any]) -> None:
        if facts["size"]:
            name = f"{self}/{path}".removesuffix("/")
            raise FetchError(f"{name} is both a file and a folder, which a source cannot hold. Rename one.")

    def describe(self, path: str, facts: dict[str, Any]) -> FileState:
        """`facts` is the file's entry in `paths`, or empty."""
        with self._explained(path):
            if not self.is_local:
                facts = facts or self._files.info(self._inside(path))
                version = [str(facts[key]) for key in _VERSION_KEYS if facts.get(key)]
                size = None if _is_served_unpacked(facts) else facts["size"]
                return FileState(size, f"{size} {version}" if version else None)
            status = self._regular_file(path)
        # A clock that counts in seconds cannot tell a second write from the first.
        is_fresh = status.st_ctime_ns % 10**9 == 0 and abs(time.time() - status.st_ctime) < 2
        # ctime also shows a change by `cp -p` or rsync, which put mtime back.
        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
        return FileState(status.st_size, None if is_fresh else stamp)

    def read(self, path: str, client: Client) -> Iterator[bytes]:
        """A file's bytes. Raises FileNotFoundError if there is none."""
        with self._explained(path, missing_passes=True):
            if self.is_local:
                self._regular_file(path)
            # Other drivers read all files through one connection, or one position in an archive.
            in_turn = nullcontext() if self.is_local or self._is_object_store else self._one_at_a_time
            with in_turn, self._files.open(self._inside(path), "rb", block_size=_BLOCK) as file:
                is_unpacked = _is_served_unpacked(getattr(file, "details", {}))
                for chunk in (
                    self._unpacked(path, file.size) if is_unpacked else iter(lambda: file.read(_CHUNK), b"")
                ):
                    client.check_cancelled()
                    client.progress.advance(len(chunk))
                    yield chunk

    def _unpacked(self, path: str, stored_size: int) -> Iterator[bytes]:
        """In one request, as ranges and the listed size are those of the stored bytes."""
        with self._one_at_a_time if self._is_object_store else nullcontext():  # which bounds the memory
            content = self._files.cat_file(self._inside(path))
            if len(content) == stored_size:
                raise FetchError(
                    f"{self}/{path} is stored with Content-Encoding: gzip, and its driver cuts it to the "
                    "stored size. Take that header off the object, or copy it to a folder and pin that."
                )
            yield content

    def _inside(self, path: str) -> str:
        if self._names_version:
            return self._root
        return f"{self._root.rstrip('/')}/{path}" if self._root else path

    def _regular_file(self, path: str) -> os.stat_result:
        status = Path(self._root, path).stat()
        if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
            raise OSError("it is not a regular file")
        return status

    @contextmanager
    def _explained(self, path: str = "", *, missing_passes: bool = False) -> Iterator[None]:
        try:
            yield
        except FetchError:
            raise
        except ImportError as error:
            driver = (
                "s3fs, which flakemill[s3] brings: pip install s3fs" if self._is_s3 else f"a driver: {error}"
            )
            raise FetchError(f"reading {self} needs {driver}") from None
        except Exception as error:  # each driver has errors of its own
            if missing_passes and isinstance(error, FileNotFoundError):
                raise
            what = getattr(error, "filename", None) or f"{self}/{path}".removesuffix("/")
            reason = str(getattr(error, "strerror", None) or error).rstrip(".") or type(error).__name__
            advice = f"\n{_CREDENTIALS_ADVICE}" if self._is_s3 else ""
            raise UnavailableError(without_secrets(f"cannot read {what}: {reason}.{advice}")) from None


def _is_served_unpacked(facts: dict[str, Any]) -> bool:
    """As Google's buckets do with what was uploaded compressed."""
    return str(facts.get("contentEncoding")).lower() == "gzip"


def _walk(root: str) -> Iterator[str]:
    """Not by fsspec, which neither follows links nor tells a link to a folder from one to a file."""

    def stop(error: OSError) -> None:
        raise error

    for folder, folders, files in os.walk(root, onerror=stop, followlinks=True):
        folders[:] = [name for name in folders if name not in IGNORED]
        here = Path(folder)
        if here.is_symlink() and folder != root and here.parent.resolve().is_relative_to(here.resolve()):
            raise FetchError(f"{folder} is a link to a folder that holds it. Remove the link.")
        inside = here.relative_to(root)
        yield from (str(inside / name) for name in files if name not in IGNORED)
