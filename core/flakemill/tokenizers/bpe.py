"""The byte-level BPE tokenizer that we train."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from flakemill._arguments import thread_count, whole_number
from flakemill._pickling import field
from flakemill.errors import FormatError, InvalidValueError
from flakemill.tokenizers._native.alphabet import BYTE_TOKENS, spell, unspell
from flakemill.tokenizers._native.trainer import Trainer
from flakemill.tokenizers.base import BaseTokenizer
from flakemill.tokenizers.engines import patterns
from flakemill.tokenizers.engines.added import numbered
from flakemill.tokenizers.engines.byte_level import ByteLevelEngine
from flakemill.tokenizers.engines.inputs import each_text
from flakemill.tokenizers.files.spec import OWN_SETTINGS, OWN_SPECIAL_TOKENS, Spec, own_spec
from flakemill.tokenizers.progress import training_progress

# Each merge can double a token's length, so a small damaged pickle could otherwise fill the memory.
MAX_VOCABULARY_BYTES = 1 << 30


class BPETokenizer(BaseTokenizer):
    """Byte-level BPE. Any text round-trips, before training too.

    Its ids are `<pad>`=0, `<unk>`=1, `<s>`=2 and `</s>`=3, then any further `special_tokens`, the 256 bytes,
    and one token for each merge. `vocab_size` is the size to train to. `pattern` is how text is cut into
    words: "gpt2", "gpt2-digits" (SmolLM2's), "llama3", "qwen2", "o200k", "tekken" or "deepseek".
    """

    __module__ = "flakemill"

    def __init__(
        self, *, vocab_size: int = 32_000, pattern: str = "gpt2", special_tokens: Iterable[str] = ()
    ) -> None:
        self._configure(vocab_size, pattern, special_tokens)
        self._set_merges([])

    def train(
        self,
        corpus: Iterable[str | Iterable[str]],
        *,
        vocab_size: int | None = None,
        min_freq: int = 1,
        threads: int | None = None,
    ) -> None:
        """Learn merges from texts, or from iterables or columns of texts, replacing any earlier ones.

        The corpus is read once, as a stream. Training ends at `vocab_size` tokens, or earlier if no pair
        occurs `min_freq` times. The result depends neither on the order of the texts nor on `threads`.
        """
        size = self._target_size if vocab_size is None else self._checked_size(vocab_size)
        limit = size - len(self._special_tokens) - len(BYTE_TOKENS)
        least = max(1, whole_number(min_freq, "min_freq", least=0))
        # The file keys tokens by their spelling, so no merge may be spelt like a special token.
        reserved = [token for text in self._special_tokens if (token := unspell(text))]
        trainer = Trainer(self._pattern, thread_count(threads))
        with training_progress(limit) as (on_text, on_merge):
            trainer.feed(corpus, on_text)
            merges = trainer.merges(limit, least, reserved, on_merge)
        del trainer  # its counts are large
        tokens = BYTE_TOKENS + [left + right for left, right in merges]
        ids = {token: id_ for id_, token in enumerate(tokens, len(self._special_tokens))}
        self._set_merges([(ids[left], ids[right]) for left, right in merges])

    def _configure(self, vocab_size: int, pattern: str, special_tokens: Iterable[str]) -> None:
        if isinstance(special_tokens, set | frozenset):  # whose order changes from run to run
            special_tokens = sorted(each_text(special_tokens, name="special_tokens"))
        extra = list(each_text(special_tokens, name="special_tokens"))
        for text in extra:
            if len(text.encode()) < 2 or unspell(text) in BYTE_TOKENS:
                raise InvalidValueError(
                    f"the special token {text!r} is too short to be told from a byte; try '<{text}>'"
                )
        self._pattern = patterns.pattern_name(pattern)
        self._special_tokens = list(dict.fromkeys([*OWN_SPECIAL_TOKENS, *extra]))
        self._target_size = self._checked_size(vocab_size)

    def _checked_size(self, vocab_size: int) -> int:
        size, special = whole_number(vocab_size, "vocab_size", least=0), len(self._special_tokens)
        if size < special + len(BYTE_TOKENS):
            raise InvalidValueError(
                f"vocab_size={size} is smaller than the alphabet: 256 bytes and {special} special tokens "
                f"need at least {special + len(BYTE_TOKENS)}"
            )
        return min(size, 2**31 - 1)  # no corpus that fits in memory has more merges to give

    def _set_merges(self, merges: list[tuple[int, int]]) -> None:
        special = len(self._special_tokens)
        tokens = [text.encode() for text in self._special_tokens] + BYTE_TOKENS
        taken, total, rows = set(map(unspell, self._special_tokens)), 0, []
        for rank, (left, right) in enumerate(merges):
            if not (special <= left < len(tokens) and special <= right < len(tokens)):
                raise FormatError(f"merge {rank} joins {left} and {right}, which are not both earlier tokens")
            token = tokens[left] + tokens[right]
            if token in taken:
                raise FormatError(f"merge {rank} makes {token[:40]!r}, which is a token already")
            if (total := total + len(token)) > MAX_VOCABULARY_BYTES:
                raise FormatError(f"the tokens up to merge {rank} hold more than 1 GiB, the limit")
            rows.append((left, right, len(tokens)))
            taken.add(token)
            tokens.append(token)
        engine = ByteLevelEngine(tokens, rows, numbered(self._special_tokens), pattern=self._pattern)
        self._tokens, self._merges = tokens, merges
        self._install(engine, OWN_SETTINGS)

    def _spec(self) -> Spec:
        names = self._special_tokens + [spell(token) for token in self._tokens[len(self._special_tokens) :]]
        model = {
            "type": "BPE",
            "dropout": None,
            "unk_token": None,
            "continuing_subword_prefix": None,
            "end_of_word_suffix": None,
            "fuse_unk": False,
            "byte_fallback": False,
            "ignore_merges": False,
            "vocab": {name: id_ for id_, name in enumerate(names)},
            "merges": [[names[left], names[right]] for left, right in self._merges],
        }
        decoder = patterns.byte_level(use_regex=True)
        return own_spec(self._special_tokens, patterns.pre_tokenizer(self._pattern), model, decoder)

    def _state(self) -> dict[str, Any]:
        return {
            "pattern": self._pattern,
            "special_tokens": self._special_tokens[len(OWN_SPECIAL_TOKENS) :],
            "target_size": self._target_size,
            "merges": np.array(self._merges, np.uint32).reshape(-1, 2),
        }

    def _restore(self, state: dict[str, Any], version: int) -> None:
        self._configure(state["target_size"], state["pattern"], field(state, "special_tokens", list))
        merges = field(state, "merges", np.ndarray)
        if merges.dtype != np.uint32 or merges.shape[1:] != (2,):
            raise FormatError("'merges' should be pairs of ids")
        self._set_merges([(left, right) for left, right in merges.tolist()])
