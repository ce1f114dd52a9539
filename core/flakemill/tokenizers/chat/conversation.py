"""All that goes into a prompt."""

from typing import Any, NamedTuple

from flakemill.tokenizers.chat.messages import OWN_ROLES, Message
from flakemill.tokenizers.engines.added import Span


class Conversation(NamedTuple):
    """`messages` and `variables` are the user's, and `tokens` the model's. No template means our format."""

    template: str | None
    messages: list[Message]
    variables: dict[str, Any]
    tokens: dict[str, str]
    add_generation_prompt: bool
    unlearnt: dict[int, list[Span]]  # by message: ranges of its text parts, as if those were joined

    def render(self) -> str:
        if self.template is None:
            turns = (message for message in self.messages if message["role"] in OWN_ROLES)
            text = "".join(f"<|{turn['role']}|>\n{turn.get('content', '')}\n" for turn in turns)
            return text + ("<|assistant|>\n" if self.add_generation_prompt else "")

        from flakemill.tokenizers.chat import templates

        given = {"messages": self.messages, "add_generation_prompt": self.add_generation_prompt}
        defaults = {"tools": None, "documents": None}
        return templates.render(self.template, {**defaults, **self.tokens, **self.variables, **given})

    def of(self, messages: list[Message], add_generation_prompt: bool = False) -> "Conversation":
        return self._replace(messages=messages, add_generation_prompt=add_generation_prompt)
