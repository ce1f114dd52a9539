"""The interface that all our tokenizers share."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import update_wrapper
from typing import Any, Literal, TypeVar, cast, overload

from flakemill._arguments import checked_text, thread_count
from flakemill._files import StrPath
from flakemill._pickling import Versioned
from flakemill._warnings import Once
from flakemill.errors import InvalidValueError
from flakemill.tokenizers._native import encoder
from flakemill.tokenizers.engines.inputs import checked_ids
from flakemill.tokenizers.engines.interface import Batch, Engine, Frame
from flakemill.tokenizers.files import config
from flakemill.tokenizers.files.spec import Settings, Spec
from flakemill.tokenizers.files.template_files import DEFAULT, all_templates
from flakemill.tokenizers.prompt import Prompt
from flakemill.tokens import TokenArray

Method = TypeVar("Method", bound=Callable[..., list[int]])
NO_FRAME = Frame()
Messages = Sequence[Mapping[str, Any]]


def _compiled(method: Method) -> Method:
    """The core's twin of `BaseTokenizer.encode`, under that method's name and docstring."""
    return cast(Method, update_wrapper(encoder.encode, method))


class BaseTokenizer(Versioned):
    """A subclass calls `_install` whenever its vocabulary changes, and describes it in `_spec`."""

    def _install(self, engine: Engine, settings: Settings, frame: Frame = NO_FRAME) -> None:
        self._engine, self._settings, self._frame = engine, settings, frame
        self._encode_ordinary, self._decode = engine.encode_ordinary, engine.decode
        self._framed = frame != NO_FRAME
        self._fingerprint: str | None = None
        self._spelt_special = Once()

    def _spec(self) -> Spec:
        """The content of tokenizer.json."""
        raise NotImplementedError

    @property
    def vocab_size(self) -> int:
        """The number of tokens, added and special ones included."""
        return self._engine.size

    @property
    def bos_token_id(self) -> int | None:
        return self._settings.bos

    @property
    def eos_token_id(self) -> int | None:
        return self._settings.eos

    @property
    def pad_token_id(self) -> int | None:
        return self._settings.pad

    @property
    def unk_token_id(self) -> int | None:
        return self._settings.unk

    @property
    def chat_template(self) -> str | None:
        """The text of the model's default template."""
        return all_templates(self._settings).get(DEFAULT)

    @chat_template.setter
    def chat_template(self, _: object) -> None:
        raise InvalidValueError("a tokenizer keeps its template; pass chat_template= to apply_chat_template")

    @property
    def backend(self) -> str:
        """What runs: "core", "tokenizers" (the library) or "words"."""
        return self._engine.name

    @property
    def fingerprint(self) -> str:
        """A SHA-256 of everything that decides ids. Saving, loading and pickling leave it the same."""
        if self._fingerprint is None:
            *settings, _ = self._settings  # stored fingerprints do not cover the named templates
            canonical = json.dumps([self._spec(), settings], sort_keys=True, separators=(",", ":"))
            self._fingerprint = hashlib.sha256(canonical.encode()).hexdigest()
        return self._fingerprint

    @property
    def _id_limit(self) -> int:
        """The largest possible id, plus one. It exceeds `vocab_size` if a file's ids have gaps."""
        return self._engine.id_limit

    def _token_bytes(self, id_: int) -> bytes:
        """What one token adds to a text, for showing it. It may be a part of a character."""
        return self._engine.token_bytes(checked_ids([id_], self._id_limit)[0])

    @_compiled
    def encode(
        self, text: str, *, add_special_tokens: bool = True, allow_special: bool | None = None
    ) -> list[int]:
        """The ids of one text.

        `add_special_tokens` applies the file's post-processor, if it has one. Text that spells a special
        token is ordinary text unless `allow_special` is True; leaving it unset warns, once. A prompt from
        `apply_chat_template` keeps the special tokens that its template wrote, and gets no others.
        """
        return self._finish_encoding(text, self._encode_ordinary(text), add_special_tokens, allow_special)

    def _finish_encoding(
        self, text: str, ids: list[int] | None, add_special_tokens: bool, allow_special: bool | None
    ) -> list[int]:
        """`ids` is None if the text needs more than the engine's ordinary path."""
        if ids is None:
            if (ids := self._look_at(checked_text(text), allow_special)) is not None:
                return ids
            ids = self._engine.encode(text, bool(allow_special))
        return self._frame.around(ids) if self._framed and add_special_tokens else ids

    def _look_at(self, text: str, allow_special: bool | None) -> list[int] | None:
        """The ids of a prompt. For any other text None, after a warning if one is due."""
        if isinstance(text, Prompt):
            if allow_special:
                return self._engine.encode(text, True)
            return self._engine.encode_prompt(text, text.written)
        if (
            allow_special is None
            and not self._spelt_special.given
            and (found := self._engine.special.first(text))
        ):
            self._spelt_special.warn(
                f"a text spells the special token {found!r}, and is encoded as ordinary characters; pass "
                "allow_special=True to get the token's id, or allow_special=False to say that this is meant"
            )
        return None

    def encode_batch(
        self,
        texts: Iterable[str],
        *,
        add_special_tokens: bool = True,
        allow_special: bool | None = None,
        threads: int | None = None,
    ) -> TokenArray:
        """What `encode` gives for each text of a list, another iterable, or an Arrow or `datasets` column."""
        frame = self._frame if add_special_tokens else NO_FRAME
        batch = Batch(
            texts,
            thread_count(threads),
            frame,
            bool(allow_special),
            lambda text: self._look_at(text, allow_special),
        )
        return TokenArray(*self._engine.encode_batch(batch), pad_id=self.pad_token_id)

    def decode(self, ids: Iterable[int], *, skip_special_tokens: bool = False) -> str:
        """The text of a list or an array of ids. Bytes that are not UTF-8 come out as U+FFFD."""
        return self._decode(ids, skip_special_tokens)

    @overload
    def apply_chat_template(
        self, messages: Messages, *, return_assistant_tokens_mask: Literal[True], **options: Any
    ) -> dict[str, list[int]]: ...
    @overload
    def apply_chat_template(
        self, messages: Messages, *, tokenize: Literal[True], **options: Any
    ) -> list[int]: ...
    @overload
    def apply_chat_template(self, messages: Messages, **options: Any) -> str: ...
    def apply_chat_template(  # type: ignore[misc]
        self,
        messages: Messages,
        *,
        add_generation_prompt: bool = False,
        tokenize: bool = False,
        return_assistant_tokens_mask: bool = False,
        allow_special: bool = False,
        template_variables: Mapping[str, Any] | None = None,
        chat_template: str | None = None,
        train_on: Literal["all", "last"] = "all",
    ) -> str | list[int] | dict[str, list[int]]:
        """The prompt for a list of messages, each a dict with a "role" and a "content".

        `tokenize` gives its ids instead, and `return_assistant_tokens_mask` a dict of "input_ids" and
        "assistant_masks". The mask covers every answer or, with `train_on="last"`, only the last, unless
        the answer is marked as not to be learnt. It is an error if the template leaves out a text, a tool
        call or a tool, or if there is nothing to learn.

        A message that spells a special token is ordinary text unless `allow_special`. `chat_template` is a
        Jinja template, or the name of one of the model's, and `template_variables` are further values for it,
        such as "tools".
        """
        from flakemill.tokenizers.chat.apply import Options, Rendered

        options = Options(chat_template, template_variables, add_generation_prompt, allow_special, train_on)
        chat = Rendered(self._engine, self._settings, messages, options)
        if return_assistant_tokens_mask:
            return chat.example()
        prompt = Prompt.of(chat.text, chat.written)
        return self.encode(prompt) if tokenize else prompt

    def save(self, path: StrPath) -> None:
        """Write Hugging Face's tokenizer.json. Given a folder, write it there, with tokenizer_config.json."""
        config.save(path, self._spec(), self._engine, self._settings)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.vocab_size:,} tokens, backend={self.backend!r}>"
