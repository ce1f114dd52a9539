"""`score`."""

import math
import numbers
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from flakemill._arguments import whole_number
from flakemill.curation.models import fasttext_file, onnx_classifier
from flakemill.curation.scanning import check_arguments, check_field, strings_of
from flakemill.errors import InvalidTypeError, InvalidValueError, MissingFileError
from flakemill.formats.batch import Batch
from flakemill.records.accounts.counts import OperationCounts
from flakemill.records.stream import Judging, Stream, batches_of
from flakemill.records.verdicts import Verdicts, name_records

T = TypeVar("T")
Scorer = Callable[[list[str]], Any]


def score(
    records: Iterable[T],
    model: str | os.PathLike[str] | Scorer,
    key: str = "text",
    into: str = "score",
    label: str | int | None = None,
    *,
    batch_size: int = 1,
) -> Stream[T]:
    """Yield each record with a model's number for its text in the field `into`.

    `model` is a fastText file, a folder with an ONNX classifier and its tokenizer, or a function from a list
    of texts to numbers. A classifier's score is the probability of `label`, and a regression model's is its
    output. Each text is scored alone, so that its neighbours cannot change its score. `batch_size` gives a
    function longer lists, which makes that the function's own duty.
    """
    check_arguments(records, key)
    check_field(into, "into")
    size = whole_number(batch_size, "batch_size", least=1)
    if callable(model) and label is not None:
        raise InvalidValueError("label= chooses among a classifier's labels, and a function has none.")
    if not callable(model) and size > 1:
        raise InvalidValueError("batch_size= is for a function. A model's file scores each text alone.")
    scorer = model if callable(model) else _load(model, label)

    def run(records: Iterable[T]) -> Judging:
        for batch in batches_of(records):
            verdicts, texts = Verdicts(batch), strings_of(batch, key)
            step = size if callable(model) else len(texts)
            for first in range(0, len(texts), step):
                for row, number in enumerate(
                    _scores(scorer, texts[first : first + step], batch, first), first
                ):
                    verdicts.set(row, {into: number})
            yield verdicts

    return Stream(run, OperationCounts("score", into), records)


def _scores(scorer: Scorer, texts: list[str], batch: Batch, first: int) -> list[float]:
    try:
        result = scorer(list(texts))
    except Exception as error:
        name_records(error, batch.origin(first), batch.origin(first + len(texts) - 1))
        raise
    result = result.tolist() if hasattr(result, "tolist") else result
    found = list(result) if isinstance(result, Iterable) and not isinstance(result, str | dict) else None
    if found is None or len(found) != len(texts):
        raise InvalidValueError(
            f"{batch.place(first)}: the model must return a list with a number for each text, but for "
            f"{len(texts)} it returned {result!r:.60}."
        )
    for row, number in enumerate(found, first):
        if not isinstance(number, numbers.Real) or not math.isfinite(number):
            raise InvalidValueError(f"{batch.place(row)}: its score is {number!r:.60}, not a finite number.")
    return list(map(float, found))


def _load(model: object, label: str | int | None) -> Scorer:
    if not isinstance(model, str | os.PathLike):
        raise InvalidTypeError(f"model must be a path or a function, not {type(model).__name__}.")
    path = _model_file(Path(model))
    load = onnx_classifier.load if path.suffix == ".onnx" else fasttext_file.load
    return load(path, label)


def _model_file(path: Path) -> Path:
    if path.is_file():
        return path
    if not path.is_dir():
        raise MissingFileError(
            f"model= names {path}, which does not exist. Pin the model as a dataset, and list that in the "
            "step's copyDatasets. It is then at inputs/NAME."
        )
    files = sorted(
        Path(folder, name) for folder, _, names in os.walk(path, followlinks=True) for name in names
    )
    exported = [file for file in files if file.suffix == ".onnx"]
    # A repository on the Hub has quantized versions beside the plain one.
    plain = [file for file in exported if file.name == "model.onnx"]
    found = plain or exported or list(filter(fasttext_file.is_model, files))
    if not found:
        raise MissingFileError(f"{path} holds no .onnx file and no fastText model.")
    if len(found) > 1:
        names = ", ".join(str(file.relative_to(path)) for file in found)
        raise InvalidValueError(f"{path} holds several models: {names}. Pass one of those files as model=.")
    return found[0]
