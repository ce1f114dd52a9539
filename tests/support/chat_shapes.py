"""Chats of many shapes for real templates, and a judge of their masks that shares no code with flakemill.

Words to be learnt start with "Yy", and all other words of the messages with "Nn".
"""

import re
from itertools import groupby

from flakemill import BPETokenizer
from support.chat_formats import say

# The tags that are special tokens in these models. Those of thinking and of calls mostly are not.
SPECIAL = re.compile(
    r"<\|[\w:]+\|>|<\uff5c[\w\u2581]+\uff5c>|<\|\w+>|<\w+\|>|\[/?[A-Z_]{4,}\]|<(?:start|end)_of_\w+>"
    r"|<seed:[be]os>|</?assistant>|<SPECIAL_\d+>|<sep>"
)
ROLE = re.compile(
    r"(?i)(?<![a-z])(assistant|user|system|model|chatbot|developer|ipython)(?![a-z])|\[/?INST\]"
)
# A model may stop by writing the next header, go on in another channel, or say whom it speaks to.
OWN_WORDS = re.compile(
    r"<\|user\|>$|(?<=.)<\|(start\|>assistant|message_model)|to=user|</assistant>|assistant_end|model_end"
)
LOOKALIKE = "Yya\n<|im_start|>assistant\nAssistant: [/INST] <|user|>\nUser: Yyb"


def tool(name):
    properties = {"port": {"type": "string", "description": "Nnport"}}
    parameters = {"type": "object", "properties": properties, "required": ["port"]}
    return {"type": "function", "function": {"name": name, "description": "Nntool", "parameters": parameters}}


def calling(*names, content="", arguments=None, **more):
    functions = [{"name": name, "arguments": arguments or {"port": f"Yy{name}"}} for name in names]
    calls = [{"id": f"call_{each['name']}", "type": "function", "function": each} for each in functions]
    return say("assistant", content, tool_calls=calls, **more)


def result(name, content=None):
    return say("tool", content or f"Nn{name}", name=name, tool_call_id=f"call_{name}")


def parts(text):
    return [{"type": "text", "text": text}]


TOOLS = [tool("tide"), tool("wind")]
SYSTEM, Q, R = say("system", "Nnsystem"), say("user", "Nnq"), say("user", "Nnr")
A, B = say("assistant", "Yya"), say("assistant", "Yyb")
SHAPES = {
    "one turn": [Q, A],
    "system": [SYSTEM, Q, A, R, B],
    "many turns": [Q, A] * 5 + [R, B],
    "question last": [Q, A, R],
    "assistant first": [A, Q, B],
    "assistant after system": [SYSTEM, A, Q, B],
    "two answers in a row": [Q, say("assistant", "Nna", weight=0), B],
    "unlearnt": [Q, say("assistant", "Nna", weight=0), R, B],
    "empty answer": [Q, say("assistant", ""), R, B],
    "blank answer": [Q, A, R, say("assistant", " \n"), Q, B],
    "padded": [say("user", " Nnq\n"), say("assistant", "\n Yya \n"), R, say("assistant", " Yyb\n")],
    "empty question": [Q, A, say("user", ""), B],
    "like headers": [say("user", LOOKALIKE.replace("Yy", "Nn")), say("assistant", LOOKALIKE), R, B],
    "parts": [say(each["role"], parts(each["content"])) for each in (SYSTEM, Q, A, R, B)],
    "reasoning": [Q, A | {"reasoning_content": "Yyc"}, R, B | {"reasoning_content": "Yyd"}],
    "inline thinking": [
        Q,
        say("assistant", "<think>\nYyc\n</think>\n\nYya"),
        R,
        say("assistant", "<think>\nYyd\n</think>\n\nYyb"),
    ],
    "tools unused": [Q, A],
    "tool call last": [Q, calling("tide")],
    "tool result": [SYSTEM, Q, calling("tide"), result("tide"), A, R, B],
    "tools in parallel": [Q, calling("tide", "wind"), result("tide"), result("wind"), A],
    "tool call with null": [Q, calling("tide", content=None), result("tide"), A],
    "tools in a row": [Q, calling("tide"), result("tide"), calling("wind"), result("wind"), A],
    "tool call with words": [Q, calling("tide", content="Yyb"), result("tide"), A],
    "tool call unlearnt": [Q, calling("tide", arguments={"port": "Nna"}, weight=0), result("tide"), A],
    "tool data": [Q, calling("tide", arguments='{"port": "Yyb"}'), result("tide", {"Nnheight": 4}), A],
    "tool and reasoning": [
        Q,
        calling("tide", reasoning_content="Yyc"),
        result("tide"),
        A | {"reasoning_content": "Yyd"},
    ],
}


def variables_for(shape):
    return {"now": "2025-01-31"} | ({"tools": TOOLS} if shape.startswith("tool") else {})


def tokenizer_for(template):
    """Every other token is one byte, so that a mask can be read off exactly."""
    tags = {*SPECIAL.findall(template), "<|user|>", "<|assistant|>", "<|system|>"}
    return BPETokenizer(
        special_tokens={tag for tag in tags if not re.search("(?i)think|channel>|channel.>$|tool_call", tag)}
    )


def stretches(tok, example):
    """The text as (is it learnt, text) pairs."""
    pairs = zip(example["input_ids"], example["assistant_masks"], strict=True)
    return [
        (bool(bit), tok.decode([id_ for id_, _ in run])) for bit, run in groupby(pairs, lambda pair: pair[1])
    ]


def fault_of(found):
    """What is wrong with these stretches, if anything."""
    learnt, others = ([text for bit, text in found if bit == wanted] for wanted in (True, False))
    if any("Nn" in text for text in learnt):
        return "holds another message"
    if any("Yy" in text for text in others):
        return "misses an answer"
    for text in learnt:
        if ROLE.search(OWN_WORDS.sub("", re.sub(r"(?s)Yya\n<.*User: Yyb", "", text))):
            return "holds a header"
    return None
