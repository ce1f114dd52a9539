"""Curation of a field of messages."""

import copy
import json

import numpy as np
import pyarrow as pa
import pytest

from flakemill import FlakemillError, decontaminate, keep_language, keep_quality, near_dedup, redact, score
from support.prose import page


def chat(*contents, system=None):
    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(contents)]
    return {"messages": [{"role": "system", "content": system}] * bool(system) + messages}


def call(arguments, id="1"):
    calls = [{"id": id, "type": "function", "function": {"name": "find", "arguments": arguments}}]
    return {"messages": [{"role": "assistant", "content": None, "tool_calls": calls}]}


def layouts(text):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA/+441632960961/A"}}
    return [
        chat(text, "Noted."),
        chat([image, {"type": "text", "text": text}]),
        {"messages": [{"from": "human", "value": text}]},
        {"messages": [{"role": "assistant", "content": "Noted.", "thoughts_of_its_own": text}]},
        {"messages": [text, "Noted."]},
        {"messages": text},
        call({"to": [text], "times": 2}),
        call(json.dumps({"to": f"é\n{text}", "card": 4111111111111111}, indent=1)),
    ]


def test_redact_reaches_every_text_and_changes_nothing_else():
    records = [*layouts("ann@example.org or 202-555-0143"), {"messages": []}]
    before, stream = copy.deepcopy(records), redact(records, "messages")
    assert list(stream) == [*layouts("[EMAIL] or [PHONE]"), {"messages": []}]
    assert (stream.counts["redacted"]["email"], records) == (8, before)


@pytest.mark.parametrize("stored", [dict, json.dumps])
def test_a_key_announces_a_phone_number(stored):
    record = call(stored({"phoneNumber": "2025550143", "order": "2025550143"}))
    assert next(redact([record], "messages")) == call(
        stored({"phoneNumber": "[PHONE]", "order": "2025550143"})
    )


def test_a_text_is_treated_alike_beside_a_chat():
    text = {"messages": '{"card": 4111111111111111}'}
    assert next(redact([text, chat("a")], "messages")) == next(redact([text], "messages")) != text


def test_tables_and_arrays_hold_chats_too():
    records = [chat("Write to ann@example.org", "Noted."), chat("Hello")]
    arrays = [{"messages": np.array(record["messages"])} for record in records]
    for given in pa.Table.from_pylist(records), arrays:
        assert next(redact(given, "messages")) == chat("Write to [EMAIL]", "Noted.")
    assert len(list(near_dedup(records + arrays, "messages"))) == 2


def test_chats_are_copies_only_if_every_message_is():
    long = page(0) * 2 + page(1) + page(2)
    different = [
        *(chat(question, "Yes.", system=long) for question in ("Is it rye?", "Is it oat?")),
        *(chat(long, answer) for answer in ("Yes.", "No.")),
        *(chat("Is it rye?", "Yes.", system=system) for system in (page(1), page(2))),
        *(call(arguments) for arguments in ({"id": 1}, {"id": 2}, '{"id": 3}')),
        chat("Yes.", long),
        chat(long),
        chat(),
    ]
    copies = [chat(f"{long} Thanks.", "yes"), call({"id": 1}, id="2"), chat()]
    assert list(near_dedup(different + copies, "messages")) == different


def test_an_item_is_found_in_any_message():
    item = page(0).split("\n")[0]
    clean = layouts("Nothing of the kind.")
    assert list(decontaminate(layouts(item) + clean, [item], "messages")) == clean


def test_shared_instructions_and_short_turns_contaminate_nothing():
    tests = [
        chat("Which river turns the wheel of the mill?", "No.", system=page(0)),
        chat("What is 2+2?", "4"),
    ]
    clean = [chat("Is it rye?", "No.", system=page(0)), chat("What is 2*2?", "4")]
    leaked = [
        chat("Hello", "Which river turns the wheel of the mill?"),
        chat("what is 2 + 2", "Four.", system="Add."),
    ]
    assert list(decontaminate(clean + leaked, tests, "messages")) == clean


def test_the_other_functions_judge_what_is_said():
    records = [chat("en one", "two", system="fr"), chat("fr un")]
    assert list(keep_language(records, "en", "messages", lambda text: text[:2])) == records[:1]
    assert [it["score"] for it in score(records, lambda texts: map(len, texts), "messages")] == [10, 5]
    assert list(keep_quality([chat(page(0)), *records], "gopher", "messages")) == [chat(page(0))]
    with pytest.raises(FlakemillError, match=r"Record 1.*not text"):
        list(keep_quality(records, "c4", "messages"))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (None, "not text or a list of messages"),
        ([1, 2], "not text or a list of messages"),
        (["\ud800"], "surrogate"),
        ([{"content": json.loads("[" * 200 + "]" * 200)}], "nested more than 100 deep"),
    ],
)
@pytest.mark.parametrize("operation", [redact, near_dedup])
def test_a_bad_chat_is_named(operation, value, message):
    with pytest.raises(FlakemillError, match=f"Record 2.*{message}"):
        list(operation([chat("a"), {"messages": value}], "messages"))
