"""The content of a tokenizer.json, and the settings that lie outside it."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from flakemill.errors import FormatError
from flakemill.tokenizers.engines.interface import Spec as Spec

OUR_KEY = "flakemill"  # in a file's "model": the settings, where `save` has to keep them
MAX_FILE_BYTES = 1 << 30


class Settings(NamedTuple):
    """The ids of the tokens that have a role, and the model's own chat templates."""

    bos: int | None = None
    eos: int | None = None
    pad: int | None = None
    unk: int | None = None
    chat_template: str | None = None
    named_templates: tuple[tuple[str, str], ...] = ()  # any others, which the fingerprint leaves out


# The first ids of every tokenizer that we train.
OWN_SPECIAL_TOKENS = ("<pad>", "<unk>", "<s>", "</s>")
OWN_SETTINGS = Settings(pad=0, unk=1, bos=2, eos=3)


def own_spec(special_tokens: Sequence[str], pre_tokenizer: Spec, model: Spec, decoder: Spec | None) -> Spec:
    """The file of a tokenizer that we trained. Fingerprints hash it, so it must never change."""
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [{"id": id_, "content": text, **flags} for id_, text in enumerate(special_tokens)],
        "normalizer": None,
        "pre_tokenizer": pre_tokenizer,
        "post_processor": None,
        "decoder": decoder,
        "model": model,
    }


def read_file(path: Path) -> bytes:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise FormatError("it is larger than 1 GiB, the limit for a tokenizer's file")
    return path.read_bytes()


def parse_json(data: bytes) -> Spec:
    if data.startswith(b"version https://git-lfs"):
        raise FormatError("it is a Git LFS pointer; run `git lfs pull` to get the file itself")
    try:
        content = json.loads(data)
    except ValueError as error:
        raise FormatError(f"it is cut short, or is not JSON ({error})") from None
    if not isinstance(content, dict):
        raise FormatError(f"it should hold a JSON object, not a {type(content).__name__}")
    return content


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong with a file's content into an error that names the file."""
    try:
        yield
    except KeyError as error:
        raise FormatError(f"cannot load {path}: it lacks {error}") from error
    except (ValueError, TypeError, IndexError, AttributeError, OverflowError) as error:
        raise FormatError(f"cannot load {path}: {error}") from error
    except RecursionError:
        raise FormatError(f"cannot load {path}: it is nested too deeply") from None
