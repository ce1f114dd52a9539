"""Small chat templates of our own. Each has the habits of one family of models that matter to a mask."""

from itertools import groupby

SPECIAL = ["<b>", "<h>", "<e>", "<more>", "<done>", "<lane>", "<call>", "</call>", "<result>", "</result>"]
SPECIAL += ["<user>", "<bot>"]

_EACH = "{% for m in messages %}"
_LAST_USER = (
    "{% set seen = namespace(user=-1) %}"
    + _EACH
    + "{% if m.role == 'user' %}{% set seen.user = loop.index0 %}{% endif %}{% endfor %}"
)
_CALLS = "{% for c in m.tool_calls or [] %}<call>{{ c.function.name }}{{ c.function.arguments | tojson }}"
_CALLS += "</call>{% endfor %}"
_THOUGHT = (
    "{% set said = m.content if m.content is string else '' %}"
    "{% set thought = m.reasoning_content or (said.split('</think>')[0][7:] if '</think>' in said else '') %}"
    "{% set said = said.split('</think>')[-1] | trim %}"
)


def _asking(header):
    return "{% endfor %}{% if add_generation_prompt %}" + header + "{% endif %}"


TEMPLATES = {
    # Trims, prints a list as Python does, goes by whether a key is there, and ends a call with its own token.
    "llama3": "{{ bos_token }}"
    + _EACH
    + "<b>{{ m.role }}<h>{{ '\\n\\n' }}{% if 'tool_calls' in m %}"
    + "{{ m.tool_calls[0].function | tojson }}<more>{% else %}{{ m.content | trim }}<e>{% endif %}"
    + _asking("<b>assistant<h>{{ '\\n\\n' }}"),
    # Thinks only after the last question, always in the last turn, and gives results as the user.
    "qwen3": _LAST_USER
    + _EACH
    + _THOUGHT
    + "<b>{{ 'user' if m.role == 'tool' else m.role }}\n"
    + "{% if m.role == 'assistant' and loop.index0 > seen.user and (thought or loop.last) %}"
    + "<think>{{ thought }}</think>{% endif %}{{ said }}"
    + _CALLS
    + "<e>\n"
    + _asking("<b>assistant\n{% if enable_thinking is false %}<think></think>{% endif %}"),
    # Renames the assistant, and writes a call, its result and the answer as one turn.
    "gemma": _EACH
    + "{% if m.role != 'tool' %}{% if loop.first or loop.previtem.role != 'tool' %}"
    + "<b>{{ 'model' if m.role == 'assistant' else m.role }}\n{% endif %}"
    + _CALLS
    + "{% if m.tool_calls %}<result>{% if not loop.last %}{{ m.tool_calls[0].function.name }}="
    + "{{ loop.nextitem.content }}</result>{% endif %}{{ m.content }}"
    + "{% else %}{{ m.content | trim }}<e>\n{% endif %}{% endif %}"
    + _asking("{% if messages[-1].role != 'tool' %}<b>model\n{% endif %}"),
    # Has no generation prompt, checks the order of turns, and moves the system message to the last question.
    "mistral": _LAST_USER
    + _EACH
    + "{% if m.role == 'user' %}<b>{% if loop.index0 == seen.user and messages[0].role == 'system' %}"
    + "{{ messages[0].content }}: {% endif %}{{ m.content }}<h>{% elif m.role == 'tool' %}"
    + "{% if not loop.previtem.tool_calls %}{{ raise_exception('a result follows a call') }}{% endif %}"
    + "<result>{{ m.content }}</result>{% elif m.tool_calls %}"
    + _CALLS
    + "{{ eos_token }}{% elif m.role == 'assistant' %}{{ ' ' + m.content + eos_token }}{% endif %}"
    + "{% endfor %}",
    # Opens the thinking in the generation prompt yet removes it from every turn, and wants arguments as text.
    "deepseek": _EACH
    + "{% if m.role == 'assistant' %}{% if loop.previtem.role != 'tool' %}<bot>{% endif %}"
    + "{% if m.content is none %}{% for c in m.tool_calls %}"
    + "{{ '<call>' + c.function.name + '<h>' + c.function.arguments + '</call>' }}{% endfor %}"
    + "{% else %}{{ m.content.split('</think>')[-1] }}{% endif %}<e>"
    + "{% elif m.role == 'tool' %}<result>{{ m.content }}</result>{% else %}<user>{{ m.content }}{% endif %}"
    + _asking("{% if messages[-1].role != 'tool' %}<bot><think>\n{% endif %}"),
    # Ends no turn: the model stops by writing the header of the next.
    "glm": _LAST_USER
    + _EACH
    + _THOUGHT
    + "{% if m.role == 'assistant' %}<bot>\n<think>{{ thought if loop.index0 > seen.user }}</think>"
    + "{{ '\\n' + said if said }}"
    + _CALLS
    + "{% else %}{{ '<result>' if m.role == 'tool' else '<user>' }}\n{{ said }}{% endif %}"
    + _asking("<bot>"),
    # Has channels, and has one token each to end a call, an earlier answer and the last.
    "gpt-oss": _EACH
    + "{% if m.role == 'assistant' %}{% if m.thinking and loop.last %}"
    + "<b>assistant<lane>analysis<h>{{ m.thinking }}<e>{% endif %}<b>assistant{% if m.tool_calls %}"
    + " to={{ m.tool_calls[0].function.name }}<h>{{ m.tool_calls[0].function.arguments | tojson }}<more>"
    + "{% else %}<lane>final<h>{{ m.content }}"
    + "{{ '<done>' if loop.last and not add_generation_prompt else '<e>' }}"
    + "{% endif %}{% else %}"
    + "<b>{{ loop.previtem.tool_calls[0].function.name if m.role == 'tool' else m.role }}"
    + "<h>{{ m.content }}<e>{% endif %}"
    + _asking("<b>assistant"),
}


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(name="tide", arguments=None):
    return {"type": "function", "function": {"name": name, "arguments": arguments or {"at": 1}}}


def learnt(tok, messages, **options):
    """The text of each run of ones in the mask."""
    found = tok.apply_chat_template(messages, return_assistant_tokens_mask=True, **options)
    ids = tok.apply_chat_template(messages, tokenize=True, **options)
    assert ids in (found["input_ids"], found["input_ids"][:-1])  # which may gain a stop token
    pairs = zip(found["input_ids"], found["assistant_masks"], strict=True)
    return [tok.decode(id_ for id_, _ in run) for bit, run in groupby(pairs, lambda pair: pair[1]) if bit]
