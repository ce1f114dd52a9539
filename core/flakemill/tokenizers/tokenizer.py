"""A tokenizer from one of Hugging Face's files."""

from collections.abc import Iterable
from typing import Any

from flakemill._arguments import checked_text
from flakemill._files import StrPath
from flakemill._pickling import field
from flakemill.errors import FormatError, InvalidValueError
from flakemill.tokenizers.base import BaseTokenizer
from flakemill.tokenizers.files import common_parts, config, config_tokens, engine_choice, folder
from flakemill.tokenizers.files.spec import Settings, Spec, blaming
from flakemill.tokenizers.files.template_files import with_named
from flakemill.tokenizers.simple import SimpleTokenizer


class Tokenizer(BaseTokenizer):
    """The tokenizer of a tokenizer.json, or of a model's folder with that or vocab.json and merges.txt.

    With no path it is an untrained word-level tokenizer, as `SimpleTokenizer(vocab_size=vocab_size)` is.
    """

    __module__ = "flakemill"

    _source: bytes | SimpleTokenizer  # a file is kept as it came, and parsed in full only when that is needed

    def __init__(self, path: StrPath | None = None, *, vocab_size: int | None = None) -> None:
        if path is None:
            self._adopt(SimpleTokenizer() if vocab_size is None else SimpleTokenizer(vocab_size=vocab_size))
            return
        if vocab_size is not None:
            raise InvalidValueError("a tokenizer from a file has its own size; leave out vocab_size")
        file, self._source = folder.read_tokenizer(path)
        with blaming(file):
            spec, engine, frame = engine_choice.load(self._source)
        if more := config_tokens.missing_from(engine, file):
            with blaming(file):
                self._source = config_tokens.with_tokens(self._source, more)
                spec, engine, frame = engine_choice.load(self._source)
        self._install(engine, config.read_settings(file, spec, engine), frame)

    def train(
        self,
        corpus: Iterable[str | Iterable[str]],
        *,
        vocab_size: int | None = None,
        min_freq: int = 1,
        threads: int | None = None,
    ) -> None:
        """As `SimpleTokenizer.train`. A tokenizer from a file cannot be trained."""
        if isinstance(self._source, bytes):
            raise InvalidValueError("a tokenizer from a file cannot be trained; train a BPETokenizer instead")
        self._source.train(corpus, vocab_size=vocab_size, min_freq=min_freq, threads=threads)
        self._adopt(self._source)

    def _adopt(self, words: SimpleTokenizer) -> None:
        self._source = words
        self._install(words._engine, words._settings)

    def _spec(self) -> Spec:
        if isinstance(self._source, bytes):
            return common_parts.without_our_key(common_parts.parse(self._source))
        return self._source._spec()

    def _state(self) -> dict[str, Any]:
        if isinstance(self._source, bytes):
            settings = self._settings._asdict()
            if named := settings.pop("named_templates"):
                settings["named_templates"] = dict(named)
            return {"file": self._source, "settings": settings}
        return self._source._state()

    def _restore(self, state: dict[str, Any], version: int) -> None:
        if "words" in state:
            words = SimpleTokenizer()
            words._restore(state, version)
            self._adopt(words)
            return
        self._source = field(state, "file", bytes)
        _, engine, frame = engine_choice.load(self._source)
        stored = field(state, "settings", dict)
        settings = Settings(*(stored[name] for name in (*config.USUAL_NAMES, "chat_template")))
        settings = with_named(settings, stored.get("named_templates"))
        for role in config.USUAL_NAMES:
            if stored[role] is not None and common_parts.checked_id(stored[role], role) >= engine.id_limit:
                raise FormatError(f"{role} has the id {stored[role]}, which is not in the vocabulary")
        if settings.chat_template is not None:
            checked_text(settings.chat_template, "chat_template")
        self._install(engine, settings, frame)
