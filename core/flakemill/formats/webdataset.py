"""WebDataset: a tar file in which the members `a.jpg` and `a.txt` are the fields of the record `a`.

Members are only ever read into memory, so none can land on a disk.
"""

import json
import re
import tarfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from flakemill.errors import FormatError, InvalidValueError
from flakemill.formats.arrow_types.plain_values import as_json
from flakemill.formats.batch import Batch
from flakemill.formats.compression import open_decompressed
from flakemill.formats.names import FORMATS, HIDDEN, Options, Record, Selection, without_companions
from flakemill.formats.sized_files import write_pieces
from flakemill.formats.text import LONGEST_RECORD

KEY = "__key__"
_NAME = re.compile(r"((?:.*/)?[^./]+)\.([^/]+)", re.DOTALL)
_ESCAPES = re.compile(r"^/|(^|/)\.\.(/|$)|\0")
_LONGEST_HEADER = 1 << 20
_MOST_FIELDS = 10_000


class _Member(NamedTuple):
    key: str
    field: str
    info: tarfile.TarInfo


class _Packed(NamedTuple):
    number: int
    key: str
    members: bytes


class _CheckedInfo(tarfile.TarInfo):
    def _proc_member(self, tar: tarfile.TarFile) -> Any:
        """tarfile's hook for subclasses. It would read a long name or a header of any size into memory."""
        if self.type == tarfile.GNUTYPE_SPARSE or not (self.isreg() or 0 <= self.size <= _LONGEST_HEADER):
            raise tarfile.ReadError(f"{self.name!r} is sparse, or has a header of over 1 MiB")
        return super()._proc_member(tar)  # type: ignore[misc]


def read_webdataset(path: Path, options: Options, selection: Selection) -> Iterator[tuple[int, Record]]:
    seen: set[str] = set()
    try:
        with (
            open_decompressed(path) as file,
            tarfile.open(fileobj=file, mode="r|", tarinfo=_CheckedInfo, encoding="utf-8") as tar,
        ):
            for key, members in groupby(_members(path, tar), lambda it: it.key):
                record = _record(path, tar, key, members)
                # Alone, license.txt is no record. Beside license.jpg it is a field, and meta.json always is.
                _, field, *others = record
                if not (others or "." in field or without_companions([f"{key}.{field}"])):
                    continue
                if key in seen:
                    raise FormatError(
                        f"{path}: the files of {key!r} do not lie together. Pack it with `tar --sort=name`."
                    )
                seen.add(key)
                if selection.takes(len(seen) - 1, len(seen)):
                    yield len(seen), record
            _require_end(tar)
    except (tarfile.TarError, RecursionError) as error:
        raise FormatError(f"{path} is damaged or incomplete, or is not a tar file: {error}.") from None


def _members(path: Path, tar: tarfile.TarFile) -> Iterator[_Member]:
    for info in iter(tar.next, None):
        tar.members.clear()  # type: ignore[attr-defined]  # or it would remember them all
        name = info.name.removeprefix("./")
        if _ESCAPES.search(name):
            raise FormatError(f"{path}: the name {name!r} leads out of the archive. Pack it again.")
        is_hidden = any(map(HIDDEN.fullmatch, name.lower().split("/"))) or re.match("__[^/]*__(/|$)", name)
        match = _NAME.fullmatch(name)
        if info.isdir() or is_hidden or not ((match and info.isreg()) or without_companions([name])):
            continue
        if not info.isreg() or info.issparse():
            raise FormatError(f"{path}: {name!r} is no plain file. Pack it with `tar -h --hard-dereference`.")
        if not match:
            raise FormatError(f"{path}: {name!r} has no suffix, so this is no WebDataset. Unpack it.")
        yield _Member(match[1], match[2].lower(), info)


def _record(path: Path, tar: tarfile.TarFile, key: str, members: Iterator[_Member]) -> Record:
    record: Record = {KEY: key}
    size = 0
    for _, field, info in members:
        size += info.size
        if field in record:
            raise FormatError(f"{path} holds {info.name!r} twice. Pack it again.")
        if FORMATS.get("." + field.partition(".")[0]) in ("jsonl", "parquet", "arrow", "warc", "webdataset"):
            raise FormatError(f"{path} is an archive of data files, such as {info.name!r}. Unpack it.")
        if size > LONGEST_RECORD or len(record) > _MOST_FIELDS:
            raise FormatError(f"{path}: {key!r} is beyond the limit of 512 MiB or 10,000 files for a record.")
        record[field] = tar.extractfile(info).read()  # type: ignore[union-attr]
    if record.keys() - {KEY, "csv", "tsv"} == set():
        raise FormatError(f"{path} is an archive of tables, such as {key!r}. Unpack it.")
    return record


def _require_end(tar: Any) -> None:
    """tarfile takes a missing or damaged header for the end. Reading on also reaches gzip's checksum."""
    has_zeros = False
    while chunk := tar.fileobj.read(1 << 16):
        if not (has_zeros := not chunk.strip(b"\0")):
            break
    if not has_zeros:
        raise tarfile.ReadError(f"it has no proper end after byte {tar.offset:,}")


class WebDatasetWriter:
    def __init__(self, path: Path) -> None:
        self._path = path

    def convert(self, batch: Batch, numbers: Sequence[int]) -> list[_Packed]:
        packed = []
        for number, record in zip(numbers, batch.records(), strict=True):
            try:
                packed.append(_Packed(number, record.get(KEY), _packed(record)))
            except (TypeError, ValueError, RecursionError) as error:
                raise InvalidValueError(f"{self._path}: record {number}: {error}") from None
        return packed

    def write(
        self, files: Iterator[BinaryIO], converted: Iterable[list[_Packed]], max_bytes: int | None
    ) -> None:
        seen: set[str] = set()  # in the file at hand, so that memory does not grow with the parts
        waiting = ""  # the key of the record that is written next

        def pieces() -> Iterator[bytes]:
            nonlocal waiting
            for number, key, members in chain.from_iterable(converted):
                if key in seen:
                    raise InvalidValueError(f"{self._path}: record {number}: the key {key!r} comes twice.")
                seen.add(key)
                waiting = key
                yield members

        def each_file() -> Iterator[BinaryIO]:
            for file in files:
                seen.intersection_update([waiting])
                yield file

        write_pieces(each_file(), self._path, pieces(), max_bytes, end=bytes(2 * tarfile.BLOCKSIZE))


def _packed(record: Mapping[str, Any]) -> bytes:
    """The record's members, with no time or owner."""
    key = record.get(KEY)
    if not isinstance(key, str) or _ESCAPES.search(key) or not re.fullmatch(r"([^./][^/]*/)*[^./]+", key):
        raise ValueError(f"{KEY} must be a relative name with no dot in its last part, not {key!r:.80}.")
    blocks = []
    for field, value in record.items():
        if field != KEY and value is not None:
            if not isinstance(field, str) or field != field.lower() or not re.fullmatch(r"[^/\0]+", field):
                raise ValueError(f"the field {field!r} must be a suffix in lower case, such as 'jpg'.")
            info, content = tarfile.TarInfo(f"{key}.{field}"), _content(field, value)
            info.size = len(content)
            blocks += [
                info.tobuf(tarfile.PAX_FORMAT, "utf-8"),
                content,
                bytes(-info.size % tarfile.BLOCKSIZE),
            ]
    if not blocks:
        raise ValueError(f"{key!r} has no field besides {KEY}.")
    return b"".join(blocks)


def _content(field: str, value: Any) -> bytes:
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if field.rpartition(".")[2] == "json":
        return json.dumps(value, separators=(",", ":"), default=as_json).encode()
    if isinstance(value, str) or type(value) is int:
        return str(value).encode()
    raise ValueError(
        f"{field!r} is {type(value).__name__}. Encode it as bytes, or put it in the field 'json'."
    )
