"""Chooses between the compiled core and the plain reference."""

import os
import warnings
from collections.abc import Callable, Sequence
from functools import cache, update_wrapper
from typing import TYPE_CHECKING, Any, TypeVar, cast

from numpy.typing import NDArray

from flakemill.errors import BuildError
from flakemill.tokenizers.engines.interface import NotExact
from flakemill.tokenizers.inputs import training_texts
from flakemill.tokenizers.progress import training_progress

if TYPE_CHECKING:
    from flakemill.tokenizers._native.normalizer import Normalizer
    from flakemill.tokenizers.engines import reference

Method = TypeVar("Method", bound=Callable[..., list[int]])

try:
    # With `from`, a missing module would be reported as a circular import.
    import flakemill.tokenizers._native.encoder as _encoder
    import flakemill.tokenizers._native.trainer as _trainer
    import flakemill.tokenizers._native.vocabulary as _vocabulary
except ImportError as error:
    _WHY_MISSING = f"flakemill's compiled core did not load ({error})"
    if os.environ.get("FLAKEMILL_REQUIRE_CORE") == "1":
        raise BuildError(
            f"{_WHY_MISSING}, and FLAKEMILL_REQUIRE_CORE=1 forbids the slow fallback; "
            "reinstall flakemill with a C compiler at hand"
        ) from error
    HAS_C_BACKEND = False
else:
    HAS_C_BACKEND = True


def encoder_class() -> "type[_encoder.Encoder] | type[reference.Encoder]":
    if HAS_C_BACKEND:
        return _encoder.Encoder
    _warn_of_fallback()
    from flakemill.tokenizers.engines import reference

    return reference.Encoder


def nfc() -> "Normalizer":
    if not HAS_C_BACKEND:
        raise NotExact
    from flakemill.tokenizers.normalizing import rules

    return rules.nfc()


def compiled_encode(method: Method) -> Method:
    """The core's twin of `BaseTokenizer.encode`, under that method's name and docstring."""
    return cast(Method, update_wrapper(_encoder.encode, method)) if HAS_C_BACKEND else method


def read_vocabulary(file: bytes) -> tuple[bytes, list[bytes], NDArray[Any]] | None:
    """The core's short cut through a byte-level tokenizer.json, where there is one."""
    return _vocabulary.read_vocabulary(file) if HAS_C_BACKEND else None


def learn_merges(
    corpus: object, *, pattern: str, limit: int, min_freq: int, reserved: Sequence[bytes], threads: int
) -> list[tuple[bytes, bytes]]:
    """Read `corpus` once, and return at most `limit` merges, none of which makes a `reserved` token."""
    with training_progress(limit) as (on_text, on_merge):
        if HAS_C_BACKEND:
            trainer = _trainer.Trainer(pattern, threads)
            trainer.feed(corpus, on_text)
            return trainer.merges(limit, min_freq, reserved, on_merge)
        _warn_of_fallback()
        from flakemill.tokenizers.engines import reference

        return reference.train(training_texts(corpus, on_text), pattern, limit, min_freq, reserved, on_merge)


@cache
def _warn_of_fallback() -> None:
    warnings.warn(
        f"{_WHY_MISSING}, so plain Python is used: the same ids, far more slowly. "
        "Reinstall flakemill with a C compiler at hand.",
        RuntimeWarning,
        stacklevel=2,
    )
