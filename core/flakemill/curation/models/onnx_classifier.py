"""A text classifier in ONNX, in a folder as transformers' exporters write it."""

import json
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from flakemill._arguments import thread_count
from flakemill._optional import optional
from flakemill.curation.models.labels import no_such_label
from flakemill.errors import FormatError, InvalidValueError, MissingFileError

_USUAL_LENGTH = 512
_NO_LENGTH = 10**9  # transformers writes a huge number where a tokenizer has none
_CHARACTERS_PER_TOKEN = 64  # so many are tokenized for each token that the model reads
_INPUTS: dict[str, Callable[[Any], Any]] = {
    "input_ids": lambda encoding: encoding.ids,
    "attention_mask": lambda encoding: encoding.attention_mask,
    "token_type_ids": lambda encoding: encoding.type_ids,
}
# A step without `GPU` has these variables empty.
_CARDS = {
    "CUDAExecutionProvider": "CUDA_VISIBLE_DEVICES",
    "MIGraphXExecutionProvider": "ROCR_VISIBLE_DEVICES",
    "ROCMExecutionProvider": "ROCR_VISIBLE_DEVICES",
}


def load(path: Path, label: str | int | None) -> Callable[[list[str]], list[float]]:
    folder = next((it for it in path.absolute().parents[:2] if (it / "tokenizer.json").is_file()), None)
    if folder is None:
        raise MissingFileError(f"{path} needs the model's tokenizer.json, beside it or in the folder above.")
    config, session = _settings(folder / "config.json"), _session(path)
    inputs = {given.name: given for given in session.get_inputs()}
    if "input_ids" not in inputs or inputs.keys() - _INPUTS.keys():
        raise FormatError(
            f"{path} takes {', '.join(inputs)}, where a text classifier takes {', '.join(_INPUTS)}."
        )
    tokenizer = _tokenizer(folder, config, inputs["input_ids"].shape[-1])
    characters = _CHARACTERS_PER_TOKEN * tokenizer.truncation["max_length"]
    outputs = [output.name for output in session.get_outputs()]
    output = "logits" if "logits" in outputs else outputs[0]

    def logits(text: str) -> Any:
        encoding = tokenizer.encode(text[:characters])
        feed = {
            name: np.array([_INPUTS[name](encoding)], np.int32 if "int32" in given.type else np.int64)
            for name, given in inputs.items()
        }
        return session.run([output], feed)[0]

    sample = logits("A text.")
    if sample.ndim > 2:
        raise FormatError(f"{path} gives a vector for each token, so it is not a classifier of texts.")
    number = _reader(path, config, sample.size, label, is_probability=output.startswith("prob"))

    def scores(texts: list[str]) -> list[float]:
        with ThreadPoolExecutor(thread_count(None)) as threads:
            return [number(found.ravel().tolist()) for found in threads.map(logits, texts)]

    return scores


def _settings(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (ValueError, TypeError) as error:
        raise FormatError(f"{path} is damaged: {error}") from None


def providers(available: list[str]) -> list[str]:
    cards = [
        name for name, variable in _CARDS.items() if name in available and os.environ.get(variable) != ""
    ]
    return [*cards, "CPUExecutionProvider"]


def _session(path: Path) -> Any:
    runtime = optional("onnxruntime", "onnx", "An ONNX model")
    options, chosen = runtime.SessionOptions(), providers(runtime.get_available_providers())
    # One thread for each text, so that the number of cores changes no sum's order.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.use_deterministic_compute = True
    if "CUDAExecutionProvider" in chosen:
        runtime.preload_dlls()  # NVIDIA's libraries, from their wheels
    try:
        return runtime.InferenceSession(path, options, providers=chosen)
    except Exception as error:  # its errors have no common class
        raise FormatError(f"onnxruntime cannot load {path}: {error}") from None


def _tokenizer(folder: Path, config: dict[str, Any], width: object) -> Any:
    """It cuts a text to what the model reads. `width` is a number if the model takes just so many."""
    from tokenizers import Tokenizer

    try:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception as error:  # it raises no narrower class
        raise FormatError(f"{folder / 'tokenizer.json'} is damaged: {error}") from None
    positions = config.get("max_position_embeddings")
    if positions and "roberta" in str(config.get("model_type")):  # whose positions start at 2
        positions -= 2
    stated = [_settings(folder / "tokenizer_config.json").get("model_max_length"), positions]
    length = min((int(it) for it in stated if it and it < _NO_LENGTH), default=_USUAL_LENGTH)
    tokenizer.no_padding()
    if isinstance(width, int):
        length = width
        tokenizer.enable_padding(length=width, pad_id=config.get("pad_token_id") or 0)
    tokenizer.enable_truncation(length)
    tokenizer.encode_special_tokens = True  # a page that spells "[SEP]" holds no separator
    return tokenizer


def _reader(
    path: Path, config: dict[str, Any], count: int, label: str | int | None, is_probability: bool
) -> Callable[[list[float]], float]:
    """From the model's outputs to the score."""
    names = [str((config.get("id2label") or {}).get(str(at), at)) for at in range(count)]
    if count == 1 and label is None:
        return lambda outputs: outputs[0]
    if isinstance(label, str) and label in names:
        chosen = names.index(label)
    elif type(label) is int and 0 <= label < count:
        chosen = label
    elif count == 1:
        raise InvalidValueError(f"{path} gives one number and has no label {label!r}. Leave label= out.")
    else:
        raise no_such_label(path, label, names)
    if is_probability or count == 1 or config.get("problem_type") == "regression":
        return lambda outputs: outputs[chosen]
    if config.get("problem_type") == "multi_label_classification":
        return lambda outputs: _softmax([outputs[chosen], 0], 0)
    return lambda outputs: _softmax(outputs, chosen)


def _softmax(logits: list[float], chosen: int) -> float:
    largest = max(logits)
    return math.exp(logits[chosen] - largest) / math.fsum(math.exp(logit - largest) for logit in logits)
