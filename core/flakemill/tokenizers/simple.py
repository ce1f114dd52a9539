"""The word-level tokenizer."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from flakemill._arguments import thread_count, whole_number
from flakemill._pickling import field
from flakemill.errors import FormatError, InvalidValueError
from flakemill.tokenizers.base import BaseTokenizer
from flakemill.tokenizers.engines.added import cut, numbered
from flakemill.tokenizers.engines.inputs import checked_ids, each_text
from flakemill.tokenizers.engines.interface import Engine
from flakemill.tokenizers.files.spec import OWN_SETTINGS, OWN_SPECIAL_TOKENS, Spec, own_spec
from flakemill.tokenizers.normalizing.spacing import SPACES
from flakemill.tokenizers.progress import training_progress

WORD = re.compile(f"[^{SPACES}]+")
UNKNOWN = OWN_SPECIAL_TOKENS.index("<unk>")


class WordEngine(Engine):
    name = "words"

    def __init__(self, words: list[str]) -> None:
        self._names = [*OWN_SPECIAL_TOKENS, *words]
        super().__init__(numbered(OWN_SPECIAL_TOKENS), len(self._names), len(self._names))
        self._ids = {word: id_ for id_, word in enumerate(words, len(OWN_SPECIAL_TOKENS))}

    def encode(self, text: str, allow_special: bool) -> list[int]:
        if not self._ids:
            raise InvalidValueError(
                "this tokenizer is untrained and word-level, so every word would be <unk>; "
                "call train(), or load a file with Tokenizer(path)"
            )
        ids: list[int] = []
        for part in cut(text, self.special.matches(text) if allow_special else ()):
            ids += (
                [self._ids.get(w, UNKNOWN) for w in WORD.findall(part)] if isinstance(part, str) else [part]
            )
        return ids

    def decode(self, ids: Iterable[int], skip_special: bool) -> str:
        skipped = self.special_ids if skip_special else ()
        return " ".join(self._names[id_] for id_ in checked_ids(ids, self.id_limit) if id_ not in skipped)

    def token_id(self, name: str) -> int | None:
        return self._names.index(name) if name in self._names else None

    def token_name(self, id_: int) -> str:
        return self._names[id_]

    def token_bytes(self, id_: int) -> bytes:
        return f" {self._names[id_]}".encode()

    def width(self, id_: int) -> int:
        return 1


class SimpleTokenizer(BaseTokenizer):
    """One id for each common word, where words are what whitespace divides. Other words become `<unk>`.

    Its ids are `<pad>`=0, `<unk>`=1, `<s>`=2 and `</s>`=3, then the words. `vocab_size` is the size to
    train to.
    """

    __module__ = "flakemill"

    def __init__(self, *, vocab_size: int = 32_000) -> None:
        self._target_size = _checked_size(vocab_size)
        self._set_words([])

    def train(
        self,
        corpus: Iterable[str | Iterable[str]],
        *,
        vocab_size: int | None = None,
        min_freq: int = 1,
        threads: int | None = None,
    ) -> None:
        """Keep the commonest words that occur `min_freq` times, replacing any earlier ones.

        Ties go to the word that sorts first, so the order of the texts does not matter. It uses one thread.
        """
        size = self._target_size if vocab_size is None else _checked_size(vocab_size)
        least = whole_number(min_freq, "min_freq", least=0)
        thread_count(threads)
        counts: Counter[str] = Counter()
        characters = 0
        with training_progress(size) as (on_text, _):
            for text in each_text(corpus, nested=True):
                counts.update(WORD.findall(text))
                on_text(characters := characters + len(text))
        ranked = sorted(
            (-n, word) for word, n in counts.items() if n >= least and word not in OWN_SPECIAL_TOKENS
        )
        self._set_words([word for _, word in ranked[: size - len(OWN_SPECIAL_TOKENS)]])

    def _set_words(self, words: list[str]) -> None:
        self._words = words
        self._install(WordEngine(words), OWN_SETTINGS)

    def _spec(self) -> Spec:
        vocab = {name: id_ for id_, name in enumerate([*OWN_SPECIAL_TOKENS, *self._words])}
        model = {"type": "WordLevel", "vocab": vocab, "unk_token": "<unk>"}
        return own_spec(OWN_SPECIAL_TOKENS, {"type": "WhitespaceSplit"}, model, None)

    def _state(self) -> dict[str, Any]:
        return {"target_size": self._target_size, "words": self._words}

    def _restore(self, state: dict[str, Any], version: int) -> None:
        self._target_size = _checked_size(state["target_size"])
        words, seen = list(each_text(field(state, "words", list), name="words")), set(OWN_SPECIAL_TOKENS)
        for word in words:
            if word in seen or not WORD.fullmatch(word):
                raise FormatError(f"{word!r} is not one word, or comes twice")
            seen.add(word)
        self._set_words(words)


def _checked_size(vocab_size: int) -> int:
    size = whole_number(vocab_size, "vocab_size", least=0)
    if size < len(OWN_SPECIAL_TOKENS):
        raise InvalidValueError(f"vocab_size={size} is too small: the special tokens alone need at least 4")
    return size
