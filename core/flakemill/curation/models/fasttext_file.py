"""A fastText classifier, .bin or .ftz."""

import mmap
import re
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

from flakemill._optional import optional
from flakemill.curation.models.labels import no_such_label
from flakemill.errors import FormatError

_MAGIC = struct.pack("<i", 793712314)
_PREFIX = "__label__"
_SUPERVISED = 3
_CENTROIDS = 256
# fastText stops reading a text at either of these.
_ENDS = re.compile(r"\n|(?<![^\s\0])</s>(?![^\s\0])")


def is_model(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def load(path: Path, label: str | int | None) -> Callable[[list[str]], list[float]]:
    names = _checked_labels(path)
    wanted = next((name for name in (str(label), f"{_PREFIX}{label}") if name in names), None)
    if label is None or wanted is None:
        raise no_such_label(path, label, [name.removeprefix(_PREFIX) for name in names])
    model = optional("fasttext", "fasttext", "A fastText model").load_model(str(path))

    def probability(text: str) -> float:
        line = _ENDS.sub(" ", text) if "</s>" in text else text.replace("\n", " ")
        labels, probabilities = model.predict(line, k=-1)
        # fastText adds 0.00001 to each, and may leave out those below that.
        return min(float(probabilities[labels.index(wanted)]), 1.0) if wanted in labels else 0.0

    return lambda texts: list(map(probability, texts))


def _checked_labels(path: Path) -> list[str]:
    """fastText itself reads a cut file without a word, or for ever."""
    if not is_model(path):
        raise FormatError(f"{path} is neither a fastText model nor an .onnx file.")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            kind, labels = _read_through(data)
        except (ValueError, struct.error, OverflowError):
            raise FormatError(f"{path} is a fastText model that is cut or damaged. Fetch it again.") from None
    if kind != _SUPERVISED:
        raise FormatError(f"{path} holds fastText's word vectors, and not a classifier.")
    return labels


def _read_through(data: mmap.mmap) -> tuple[int, list[str]]:
    """The kind of model and its labels. mmap refuses to move past the file's end."""

    def read(layout: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", data.read(struct.calcsize(f"<{layout}")))

    def skip(size: int) -> None:
        data.seek(size, 1)

    def skip_matrix(is_quantized: bool) -> None:
        if not is_quantized:
            rows, columns = read("qq")
            return skip(4 * rows * columns)
        has_norms, rows, _, code_size = read("?qqi")
        for size in [code_size, rows][: 1 + has_norms]:
            skip(size)
            skip(4 * _CENTROIDS * read("i12x")[0])
        return None

    kind, entries, words, pruned = read("36xi24xii12xq")
    labels = []
    for entry in range(entries):
        size = data.find(b"\0") - data.tell()
        if size < 0:
            raise ValueError("a word has no end")
        name = data.read(size)
        skip(10)  # the zero, a count and a type
        if entry >= words:
            labels.append(name.decode())
    skip(8 * max(pruned, 0))
    skip_matrix(is_quantized := read("?")[0])
    skip_matrix(read("?")[0] and is_quantized)
    return kind, labels
