"""A folder or a bucket, listed and read with the user's own credentials."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import fsspec

from flakemill.errors import FetchError
from flakemill.fetch.transfer import Client, UnavailableError, without_secrets
from flakemill.host.sources.rules import IGNORED

_BLOCK, _CHUNK = 16 << 20, 1 << 20
# What drivers call the facts that change whenever a file does.
_VERSION_KEYS = ("ETag", "etag", "generation", "LastModified", "last_modified", "mtime", "modify", "blob_id")
_CREDENTIALS_ADVICE = (
    "Check your credentials (AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY) and, for a server "
    "other than Amazon's, AWS_ENDPOINT_URL. For a public bucket, set FSSPEC_S3_ANON=true."
)


@dataclass(frozen=True)
class Listed:
    size: int
    version: str | None  # the same only while the file is; None where that cannot be told


def normalised(text: str) -> str:
    """A location as a flake states it: an absolute folder or a URL, with no slash at its end."""
    if text.startswith("file://"):
        text = unquote(text.removeprefix("file://").removeprefix("localhost"))
    # Links are kept, since /data may lead to another disk on each machine.
    return text.rstrip("/") if "://" in text else os.path.abspath(Path(text).expanduser())  # noqa: PTH100


class Location:
    def __init__(self, text: str) -> None:
        self.text = normalised(text)
        self.is_local = self.text.startswith("/")
        self._is_s3 = self.text.startswith(("s3://", "s3a://"))
        with self._explained():
            local = fsspec.filesystem("file"), self.text
            opened = local if self.is_local else fsspec.core.url_to_fs(self.text)
        self._files: Any = opened[0]
        self._root: str = opened[1]

    def __str__(self) -> str:
        return without_secrets(self.text)

    def exists(self) -> bool:
        with self._explained():
            return self._kind() is not None

    def as_file(self) -> "tuple[Location, str] | None":
        """Its folder and its name, if this is one file."""
        with self._explained():
            is_file = self._kind() == "file"
        folder, _, name = self.text.rpartition("/")
        return (Location(folder or "/"), name) if is_file else None

    def _kind(self) -> str | None:
        try:  # fsspec's `exists` and `isfile` take a refusal for a no
            return str(self._files.info(self._root)["type"])
        except FileNotFoundError:
            return None

    def paths(self) -> dict[str, dict[str, Any]]:
        """Every file below here, with what the driver knows of it."""
        with self._explained():
            if self.is_local:
                return {path: {} for path in _walk(self._root)}
            # Object stores list all at once. Other drivers walk, and would skip a folder they cannot read.
            strict = {} if self._files.async_impl else {"on_error": "raise"}
            found = self._files.find(self._root, detail=True, **strict)
        start = len(self._root.rstrip("/")) + 1
        # Consoles mark a bucket's folders with empty objects whose names end in a slash.
        return {
            name[start:]: facts
            for name, facts in found.items()
            if facts["type"] != "directory" and not name.endswith("/")
            if IGNORED.isdisjoint(name[start:].split("/"))
        }

    def describe(self, path: str, facts: dict[str, Any]) -> Listed:
        """`facts` is the file's entry in `paths`, or empty."""
        with self._explained(path):
            if not self.is_local:
                facts = facts or self._files.info(self._inside(path))
                version = [str(facts[key]) for key in _VERSION_KEYS if facts.get(key)]
                return Listed(facts["size"], f"{facts['size']} {version}" if version else None)
            status = self._regular_file(path)
        # A clock that counts in seconds cannot tell a second write from the first.
        is_fresh = status.st_ctime_ns % 10**9 == 0 and abs(time.time() - status.st_ctime) < 2
        # ctime also shows a change by `cp -p` or rsync, which put mtime back.
        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
        return Listed(status.st_size, None if is_fresh else stamp)

    def read(self, path: str, client: Client) -> Iterator[bytes]:
        """A file's bytes. Raises FileNotFoundError if there is none."""
        with self._explained(path, missing_passes=True):
            if self.is_local:
                self._regular_file(path)
            with self._files.open(self._inside(path), "rb", block_size=_BLOCK) as file:
                while chunk := file.read(_CHUNK):
                    client.check_cancelled()
                    client.progress.advance(len(chunk))
                    yield chunk

    def _inside(self, path: str) -> str:
        return f"{self._root.rstrip('/')}/{path}"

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
