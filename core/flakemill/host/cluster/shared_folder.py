"""A folder or a bucket that every machine can write to, each with its own credentials."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import IO, Any

import fsspec

from flakemill._files import atomic_write
from flakemill.errors import FetchError, FlakemillError
from flakemill.fetch.transfer import without_secrets
from flakemill.host.sources.location import Location

_BLOCK = 32 << 20


class SharedFolder:
    def __init__(self, text: str) -> None:
        location = Location(text)  # which says so if a driver is missing
        self.text, self.is_local = location.text, location.is_local
        local = fsspec.filesystem("file"), self.text
        opened = local if self.is_local else fsspec.core.url_to_fs(self.text, use_listings_cache=False)
        self._files: Any = opened[0]
        self._root: str = opened[1]

    def __str__(self) -> str:
        return without_secrets(self.text)

    def read(self, name: str) -> bytes | None:
        with self._explained("read", name), suppress(FileNotFoundError):
            return bytes(self._files.cat_file(f"{self._root}/{name}"))
        return None

    def open(self, name: str, block: int = _BLOCK) -> IO[bytes] | None:
        with self._explained("read", name), suppress(FileNotFoundError):
            file: IO[bytes] = self._files.open(f"{self._root}/{name}", "rb", block_size=block)
            return file
        return None

    def write(self, name: str, chunks: Iterable[bytes]) -> None:
        """The file appears whole or not at all."""
        path = f"{self._root}/{name}"
        with self._explained("write", name):
            if self.is_local:
                Path(path).parent.mkdir(parents=True, exist_ok=True)
                with atomic_write(path) as file:
                    file.writelines(chunks)
                    file.flush()
                    os.fsync(file.fileno())  # a network folder tells of a full disk only now
                return
            upload = self._files.open(path, "wb", block_size=_BLOCK)
            try:
                for chunk in chunks:
                    upload.write(chunk)
            except BaseException:
                upload.discard()
                upload.closed = True  # or closing would commit what there is
                raise
            upload.close()

    def sizes(self, folder: str = "") -> dict[str, int]:
        """Of all files below, by their names as `read` takes them."""
        with self._explained("list", folder):
            found = self._files.find(f"{self._root}/{folder}", detail=True)
        return {path.removeprefix(f"{self._root}/"): facts["size"] for path, facts in found.items()}

    def modified(self, name: str) -> datetime:
        with self._explained("read", name):
            time: datetime = self._files.modified(f"{self._root}/{name}")
            return time

    def remove(self, name: str) -> None:
        with self._explained("delete", name), suppress(FileNotFoundError):
            self._files.rm_file(f"{self._root}/{name}")

    @contextmanager
    def _explained(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except (FlakemillError, EOFError):  # of what was being written
            raise
        except Exception as error:  # each driver has errors of its own
            reason = getattr(error, "strerror", None) or error
            raise FetchError(without_secrets(f"cannot {verb} {self}/{name}: {reason}")) from None
