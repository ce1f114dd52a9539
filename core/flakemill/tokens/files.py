"""Token files on disk: Megatron's `.bin` and `.idx`, and ours beside them. See docs/guides/loading.md."""

import os
import re
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from flakemill._files import StrPath, read_versioned
from flakemill.errors import FormatError, InvalidValueError, MissingFileError
from flakemill.tokens.mapping import mapped

BIN, IDX, META, IDS = ".bin", ".idx", ".meta.json", ".ids"
MASK = ".mask"  # loss masks are the pair at `prefix + MASK`
# All that may belong to one prefix, in the order of deleting.
SUFFIXES = (IDX, MASK + IDX, MASK + BIN, IDS, META, BIN)
META_VERSION = 1

MAGIC = b"MMIDIDX\0\0"
HEADER = struct.Struct("<9sQBQQ")  # magic, version, type code, sequences, document bounds
DTYPES = {
    code: np.dtype(name) for code, name in {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2"}.items()
}
EDGE_BYTES = 1 << 14

_TOKEN_FILE = re.compile(f"(.*?)({'|'.join(map(re.escape, SUFFIXES))})", re.DOTALL)
_REMEDY = "Copy or build the token files again."
_OTHER = "Write its documents with TokenWriter or, if it indexes text, name the text files."


@dataclass(frozen=True)
class Pair:
    """A `.bin` and an `.idx` that agree with each other. It holds no open file."""

    prefix: str  # in a folder with no links, as a build moves `result`
    dtype: np.dtype[Any]
    documents: int
    tokens: int
    meta: dict[str, Any]  # empty for files that another program wrote
    checksums: dict[str, tuple[int, int]] | None = None  # each file's size and edges

    @contextmanager
    def opened(self, suffix: str) -> Iterator[BinaryIO]:
        """One of the two files, if it is still the one that was checked."""
        path, advice = Path(self.prefix + suffix), "while in use. Open the dataset again."
        if not path.is_file():
            raise MissingFileError(f"{path} was deleted {advice}")
        with path.open("rb", buffering=0) as file:
            if self.checksums and self.checksums[suffix] != _checksum(file):
                raise FormatError(f"{path} was replaced or truncated {advice}")
            yield file

    def map_ids(self) -> NDArray[Any]:
        with self.opened(BIN) as file:
            return mapped(file, self.dtype, self.tokens)

    def map_index(self) -> NDArray[np.uint8]:
        with self.opened(IDX) as file:
            return mapped(file, np.dtype(np.uint8), HEADER.size + 12 * self.documents)

    def pointers(self, index: NDArray[np.uint8]) -> NDArray[np.int64]:
        """Where each document starts, in bytes. Nothing is read or checked."""
        return np.frombuffer(index, "<i8", self.documents, HEADER.size + 4 * self.documents)

    def lengths(self, index: NDArray[np.uint8]) -> NDArray[np.int32]:
        """Each document's length. This reads and checks all of `map_index()`."""
        lengths = np.frombuffer(index, "<i4", self.documents, HEADER.size)
        pointers = self.pointers(index)
        sizes = np.multiply(lengths[:-1], self.dtype.itemsize, dtype=np.int64)
        if lengths.min(initial=0) < 0 or pointers[:1].any() or (np.diff(pointers) != sizes).any():
            raise FormatError(f"{self.prefix}{IDX} is damaged: its lengths and positions disagree. {_REMEDY}")
        return lengths

    def offsets(self, index: NDArray[np.uint8]) -> NDArray[np.int64]:
        """Where each document starts, and the end."""
        offsets = np.zeros(self.documents + 1, np.int64)
        np.cumsum(self.lengths(index), dtype=np.int64, out=offsets[1:])
        return offsets


def prefix_of(path: StrPath) -> str:
    """The prefix that `path` is, or that it names one file of."""
    name = os.fspath(path)
    return name[:-4] if name.endswith((BIN, IDX)) and not Path(name + IDX).exists() else name


def read_pair(path: StrPath) -> Pair:
    """Check a pair in constant time: its header, its sizes, and the checksums of its files' ends."""
    folder, name = os.path.split(prefix_of(path))
    prefix = str(Path(folder).resolve() / name)
    try:
        with ExitStack() as stack:
            index = stack.enter_context(Path(prefix + IDX).open("rb"))
            dtype, documents, expected = _read_index(index)  # first, as another tool's index has no `.bin`
            data = stack.enter_context(Path(prefix + BIN).open("rb"))
            size = os.fstat(data.fileno()).st_size
            if size != expected or size % dtype.itemsize:
                raise FormatError(
                    f"{prefix}{BIN} has {size:,} bytes, but {prefix}{IDX} describes {expected:,}: "
                    f"it is truncated, or the two are not a pair. {_REMEDY}"
                )
            meta = _read_meta(prefix)
            if meta and meta["edges"] != edge_checksum([data, index]):
                raise FormatError(
                    f"{prefix}{BIN}, {IDX} and {META} are mismatched: they were not written together. "
                    f"{_REMEDY} If another program rewrote the pair, delete the {META}."
                )
            checksums = {BIN: _checksum(data), IDX: _checksum(index)}
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError) as error:
        raise MissingFileError(
            f"there is no file {error.filename}; token files are a pair, PREFIX{BIN} and PREFIX{IDX}. "
            f"A {BIN} alone, such as nanoGPT's, does not say how wide its ids are or where documents end."
        ) from None
    return Pair(prefix, dtype, documents, size // dtype.itemsize, meta, checksums)


def read_mask(pair: Pair) -> Pair | None:
    """The pair that holds the loss masks of `pair`, if there is one."""
    prefix = pair.prefix + MASK
    if not pair.meta.get("mask", Path(prefix + IDX).exists()):
        return None
    mask = read_pair(prefix)
    if (mask.documents, mask.tokens) != (pair.documents, pair.tokens):
        raise FormatError(
            f"{prefix}{BIN} is not the mask of {pair.prefix}{BIN}: their sizes differ. {_REMEDY}"
        )
    if "mask_edges" in pair.meta:  # which the first release did not write
        with mask.opened(BIN) as flags, mask.opened(IDX) as index:
            if pair.meta["mask_edges"] != edge_checksum([flags, index]):
                raise FormatError(
                    f"{prefix}{BIN} is damaged, or was not written with {pair.prefix}{BIN}. {_REMEDY}"
                )
    return mask


def common_tokenizer(pairs: Sequence[Pair], given: str | None = None) -> str | None:
    """The fingerprint that all pairs share. A pair from another program has none, and is trusted."""
    makers = {pair.meta["tokenizer"]: pair.prefix for pair in reversed(pairs) if pair.meta}
    if given and (others := [name for maker, name in makers.items() if maker != given]):
        raise InvalidValueError(
            f"{others[0]} was made by a different tokenizer from the one given; token files need none"
        )
    if len(makers) > 1:
        first, second, *_ = makers.values()
        raise InvalidValueError(
            f"{first} and {second} were made by different tokenizers, so their ids mean different things; "
            "build both with one tokenizer"
        )
    return next(iter(makers), None)


def token_prefix(path: Path) -> str | None:
    """The prefix of the token files that `path` is one of, whichever of `SUFFIXES` it has."""
    for match in filter(
        None, [_TOKEN_FILE.fullmatch(str(path)), re.fullmatch(r"(.*)\.(bin|idx)", str(path))]
    ):
        if Path(match[1] + IDX).is_file() and Path(match[1] + BIN).is_file():
            return match[1]
    return None


def token_prefixes(names: Iterable[str]) -> list[str]:
    """The prefixes of the pairs among these relative names, sorted, without hidden ones and those of masks.

    Half a pair counts where it is surely one, so that opening it fails and no shard is skipped in silence.
    """
    present = {name for name in names if "/." not in f"/{name}"}
    found = {name.removesuffix(IDX) for name in present if name.endswith(IDX)}
    stems = (name.removesuffix(META) for name in present if name.endswith(META))
    found.update(stem for stem in stems if stem + BIN in present)
    # Among pairs, a `.bin` with the name of one is a shard that lost its index, not some other file.
    usual = {prefix.rpartition("/")[2] + BIN for prefix in found}
    found.update(name.removesuffix(BIN) for name in present if name.rpartition("/")[2] in usual)
    return sorted(prefix for prefix in found if not (prefix.endswith(MASK) and prefix[: -len(MASK)] in found))


def edge_checksum(files: Iterable[BinaryIO]) -> int:
    """A CRC-32 of each file's start and end, which tells apart files of equal size at no cost."""
    checksum = 0
    for file in files:
        size = os.fstat(file.fileno()).st_size
        for start in (0, max(size - EDGE_BYTES, 0)):
            checksum = zlib.crc32(os.pread(file.fileno(), EDGE_BYTES, start), checksum)
    return checksum


def _checksum(file: BinaryIO) -> tuple[int, int]:
    return os.fstat(file.fileno()).st_size, edge_checksum([file])


def _read_index(file: BinaryIO) -> tuple[np.dtype[Any], int, int]:
    """The type of the ids, the number of documents, and the size that the `.bin` must have."""
    header = file.read(HEADER.size)
    if not MAGIC.startswith(header[: len(MAGIC)]):
        owner = "fairseq's or Megatron's older format" if header.startswith(b"TNTIDX") else "another tool"
        raise FormatError(
            f"{file.name} is not the index of a Megatron indexed dataset, but of {owner}. {_OTHER}"
        )
    size = os.fstat(file.fileno()).st_size
    # fairseq's header is the same but for the last field, in place of which the lengths begin.
    if len(header) == HEADER.size and size == HEADER.size - 8 + 12 * HEADER.unpack(header)[3]:
        raise FormatError(f"{file.name} is the index of a fairseq dataset, not of Megatron's. {_OTHER}")
    if len(header) < HEADER.size:
        raise FormatError(f"{file.name} is truncated. {_REMEDY}")
    _, version, code, count, bounds = HEADER.unpack(header)
    if version != 1:
        raise FormatError(f"{file.name} has format version {version}; only version 1 is known")
    if code not in DTYPES:
        raise FormatError(f"{file.name} has the type code {code}, which is not a type of integer")
    expected = HEADER.size + 12 * count + 8 * bounds
    if size not in (expected, expected + count):  # a multimodal index ends with a byte for each sequence
        raise FormatError(
            f"{file.name} is truncated or damaged: it has {size:,} bytes, not {expected:,}. {_REMEDY}"
        )
    if not count:
        return DTYPES[code], 0, 0
    (length,) = struct.unpack("<i", os.pread(file.fileno(), 4, HEADER.size + 4 * count - 4))
    (pointer,) = struct.unpack("<q", os.pread(file.fileno(), 8, HEADER.size + 12 * count - 8))
    return DTYPES[code], count, pointer + length * DTYPES[code].itemsize


def _read_meta(prefix: str) -> dict[str, Any]:
    path = Path(prefix + META)
    try:
        meta = read_versioned(path, META_VERSION, _REMEDY)
    except FileNotFoundError:
        return {}
    match meta:
        case {
            "version": 1,
            "tokenizer": str(),
            "eos_token_id": int() | None,
            "pad_token_id": int() | None,
            "mask": bool(),
            "edges": int(),
        }:
            return meta
    raise FormatError(f"{path} does not describe flakemill's token files. {_REMEDY}")
