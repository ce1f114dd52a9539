"""From messages to a prompt and its loss mask."""

from typing import Any, NamedTuple

from flakemill._arguments import checked_text
from flakemill.errors import InvalidValueError
from flakemill.tokenizers.chat.conversation import Conversation
from flakemill.tokenizers.chat.fitting import fitted
from flakemill.tokenizers.chat.masks import token_mask
from flakemill.tokenizers.chat.messages import checked_messages, checked_variables, speaker
from flakemill.tokenizers.chat.special_tokens import written_by_template
from flakemill.tokenizers.chat.targets import learnt_spans
from flakemill.tokenizers.chat.training_flags import unlearnt_ranges
from flakemill.tokenizers.engines.interface import Engine
from flakemill.tokenizers.files.config import token_names
from flakemill.tokenizers.files.spec import Settings
from flakemill.tokenizers.files.template_files import chosen_template


class Options(NamedTuple):
    """The arguments of `apply_chat_template` that decide the prompt and the mask."""

    chat_template: str | None
    template_variables: Any
    add_generation_prompt: bool
    allow_special: bool
    train_on: str


class Rendered:
    def __init__(self, engine: Engine, settings: Settings, messages: Any, options: Options) -> None:
        if options.train_on not in ("all", "last"):
            raise InvalidValueError(f'train_on must be "all" or "last", not {options.train_on!r}')
        variables = checked_variables(options.template_variables or {})
        template = chosen_template(settings, options.chat_template, "tools" in variables)
        if variables and template is None:
            raise InvalidValueError(
                "template_variables would be ignored: this tokenizer has no chat template"
            )
        tokens = {key: name for key, name in token_names(settings, engine).items() if name is not None}
        messages = checked_messages(messages, template or "")
        unlearnt = {
            index: unlearnt_ranges(message, f"messages[{index}]")
            for index, message in enumerate(messages)
            if speaker(message) == "assistant"
        }
        asks = bool(options.add_generation_prompt)
        self._layout = fitted(Conversation(template, messages, variables, tokens, asks, unlearnt))
        self._engine, self._train_on = engine, options.train_on
        self.text = checked_text(self._layout.text, "the prompt")
        self.written = written_by_template(engine, self._layout.chat, self.text, options.allow_special)

    def example(self) -> dict[str, list[int]]:
        """The ids to train on, and their mask."""
        targets = learnt_spans(self._layout, self.written, self._engine.special, self._train_on)
        ids = self._engine.encode_prompt(self.text, self.written)
        mask = token_mask(self._engine, self.text, self.written, ids, targets.spans, targets.banned)
        if targets.missing_stop is not None:
            ids, mask = [*ids, targets.missing_stop], [*mask, 1]
        if 1 not in mask:
            raise InvalidValueError("the chat has nothing to learn, as its answers are empty; leave it out")
        return {"input_ids": ids, "assistant_masks": mask}
