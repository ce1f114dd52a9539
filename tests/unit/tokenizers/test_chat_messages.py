"""Chats as datasets store them, and templates as models store them."""

import json
import pickle
from pathlib import Path

import pytest

from flakemill import BPETokenizer, FlakemillError, Tokenizer, read_records, write_records
from support.chat_formats import SPECIAL, TEMPLATES, call, learnt, say
from support.models import small_spec, write_model

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TOK = BPETokenizer(special_tokens=SPECIAL)
CHAT = [say("user", "Tide?"), say("assistant", "", tool_calls=[call()]), say("tool", "06:10")]
CHAT += [say("assistant", "At six.")]
PARTS_ONLY = "{% for m in messages %}{% for p in m.content %}[{{ p.text or p.type }}]{% endfor %}{% endfor %}"


def example(messages, family):
    template = TEMPLATES.get(family, family)
    return TOK.apply_chat_template(messages, chat_template=template, return_assistant_tokens_mask=True)


def calls_of(message):
    return {"tool_calls": message.get("tool_calls")}


def parts(*texts):
    return [{"type": "text", "text": text, "image": None} for text in texts]


@pytest.mark.parametrize("family", TEMPLATES)
def test_every_way_to_store_a_chat_gives_one_example(family):
    as_json = {"function": {"name": "tide", "arguments": '{"at": 1}'}, "type": "function", "id": None}
    empty = {"tool_calls": [], "name": "", "thinking": None, "weight": float("nan")}
    sharegpt = ["human", "function_call", "observation", "gpt"]
    values = ["Tide?", json.dumps(call()["function"]), "06:10", "At six."]
    kinds = ["text", "tool_call", "text", "text"]
    llamafactory = zip([message["role"] for message in CHAT], kinds, values, strict=True)
    for messages in (
        [message | {"content": parts(message["content"][:2], message["content"][2:])} for message in CHAT],
        [empty | message | {"content": message["content"] or None} for message in CHAT],
        [CHAT[0], CHAT[1] | {"tool_calls": [as_json]}, *CHAT[2:]],
        [CHAT[0], CHAT[1] | {"tool_calls": json.dumps([call()])}, *CHAT[2:]],
        [CHAT[0], say("assistant", "", function_call=call()["function"]), *CHAT[2:]],
        [{"from": source, "value": value} for source, value in zip(sharegpt, values, strict=True)],
        [
            {"role": role, "content": [{"type": kind, "value": value}], "loss_weight": 1.0}
            for role, kind, value in llamafactory
        ],
        [
            say(each["role"], [{"type": "text", "content": each["content"]}], masked=False, eot=True)
            | calls_of(each)
            for each in CHAT
        ],
        [{"role": each["role"], "parts": [{"text": each["content"]}]} | calls_of(each) for each in CHAT],
        [say(each["role"], [{"type": "text", "body": each["content"]}]) | calls_of(each) for each in CHAT],
        [*CHAT[:3], say("assistant", None, refusal="At six.")],
        [CHAT[0], say("function_call", json.dumps({"name": "tide", "args": {"at": 1}})), *CHAT[2:]],
    ):
        assert example(messages, family) == example(CHAT, family)


def test_a_trip_through_parquet_adds_no_arguments_or_parameters(tmp_path):
    rows = [
        {
            "messages": [CHAT[0], say("assistant", None, tool_calls=[call(name, {name: {"n": 1}})])],
            "tools": [{"name": name, "parameters": {name: {"type": "object"}}}],
        }
        for name in ("tide", "wind")
    ]
    write_records(tmp_path / "chats.parquet", rows)

    def prompt(row):
        template, tools = "{{ tools | tojson }}" + TEMPLATES["qwen3"], {"tools": row["tools"]}
        return TOK.apply_chat_template(row["messages"], chat_template=template, template_variables=tools)

    found = list(map(prompt, read_records(tmp_path / "chats.parquet")))
    assert (
        found
        == list(map(prompt, rows))
        == [prompt(row | {"tools": json.dumps(row["tools"])}) for row in rows]
    )


def test_a_null_argument_that_no_table_added_stays():
    chat = [CHAT[0], say("assistant", "", tool_calls=[call(arguments={"at": None})])]
    assert learnt(TOK, chat, chat_template=TEMPLATES["qwen3"])[0].endswith('{"at": null}</call><e>')


@pytest.mark.parametrize(
    "answer",
    [
        say("assistant", "Six.", reasoning="Look up."),
        say("assistant", "Six.", chain_of_thought="Look up.", reasoning_effort="high"),
        say("assistant", [{"type": "reasoning", "value": "Look up."}, {"type": "text", "value": "Six."}]),
    ],
)
def test_thinking_goes_where_the_template_looks_for_it(answer):
    assert learnt(TOK, [CHAT[0], answer], chat_template=TEMPLATES["qwen3"]) == [
        "<think>Look up.</think>Six.<e>"
    ]
    in_parts = PARTS_ONLY.replace("p.type", "p.thinking")
    assert TOK.apply_chat_template([answer], chat_template=in_parts) == "[Look up.][Six.]"


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (say("user", "", body="Tide?"), r"empty but for \['body'\]"),
        (say("user", "Tide?", text="Wind?"), "both 'content' and 'text'"),
        (say("user", [{"type": "text", "text": "", "body": "Tide?"}]), "empty but for"),
        (say("user", [{"type": "text", "body": "Tide?", "lang": "en"}]), "both 'body' and 'lang'"),
        (say("assistant", "Six.", tool_plan="Look."), "no place for.*tool_plan"),
        (say("assistant", "", tool_calls=[{"arguments": {}}]), "each name"),
    ],
)
def test_text_under_a_key_in_doubt_is_refused(message, words):
    with pytest.raises(FlakemillError, match=words):
        example([message, CHAT[3]], "llama3")


def test_every_tool_and_call_is_written():
    tools = {"tools": [{"name": "tide"}, {"name": "wind"}]}
    for shown, index in ("", 0), ("{{ tools[0] }}", 1):
        with pytest.raises(FlakemillError, match=rf"\['tools'\]\[{index}\]"):
            TOK.apply_chat_template(CHAT, chat_template=shown + TEMPLATES["qwen3"], template_variables=tools)
    with pytest.raises(FlakemillError, match="a tool call"):
        example([CHAT[0], say("assistant", "", tool_calls=[call(), call("wind")])], "llama3")


def test_an_empty_result_is_written():
    assert "[]" in TOK.decode(example([*CHAT[:2], say("tool", []), CHAT[3]], "llama3")["input_ids"])


def test_parts_stay_parts_for_a_template_that_reads_them():
    pictured = [say("user", [{"type": "image"}, *parts("a", "b")])]
    assert TOK.apply_chat_template(pictured, chat_template=PARTS_ONLY) == "[image][a][b]"
    assert TOK.apply_chat_template([say("user", "ab")], chat_template=PARTS_ONLY) == "[ab]"
    one_by_one = "{% for part in messages[0].content %}{{ part }}{% endfor %}"
    assert TOK.apply_chat_template([say("user", parts("a", "b"))], chat_template=one_by_one) == "ab"
    assert TOK.apply_chat_template([say("user", parts("a", "b"))]) == "<|user|>\nab\n"
    for template in (None, TEMPLATES["llama3"], TEMPLATES["qwen3"]):
        with pytest.raises(FlakemillError, match=r"messages\[0\].*not text"):
            TOK.apply_chat_template(pictured, chat_template=template)


@pytest.mark.parametrize("family", TEMPLATES)
@pytest.mark.parametrize("result", [{"height": 4}, [{"at": "six"}]])
def test_a_result_that_is_data_is_written_as_json(family, result):
    as_data, as_text = ([*CHAT[:2], say("tool", each), CHAT[3]] for each in (result, json.dumps(result)))
    assert example(as_data, family) == example(as_text, family)


def test_no_turn_vanishes_in_silence():
    known = "{% for m in messages if m.role in ('user', 'assistant') %}<b>{{ m.content }}<e>{% endfor %}"
    for role in ("developer", "tool"):
        with pytest.raises(FlakemillError, match=rf"messages\[0\] has the role '{role}'"):
            example([say(role, "a"), CHAT[0]], known)
    with pytest.raises(FlakemillError, match="role 'system'"):
        example([say("system", "a"), CHAT[0]], known)
    with pytest.raises(FlakemillError, match="a tool call"):
        example(CHAT[:2], known)
    with pytest.warns(UserWarning, match="is read as"):
        assert learnt(TOK, [say("human", "a"), say("gpt", "b")], chat_template=known) == ["b<e>"]
    assert learnt(
        TOK, [say("user", "a"), say("model", "b")], chat_template=known.replace("assistant", "model")
    )
    with pytest.raises(FlakemillError, match=r"nothing to learn.*'bot'"):
        example([CHAT[0], say("bot", "b")], "llama3")
    with pytest.raises(FlakemillError, match=r"\['weight'\] must be 0 or 1"):
        example([CHAT[0], say("assistant", "b", weight=0.5)], known)


def test_thinking_and_words_that_a_template_drops_are_refused():
    turn = "{% for m in messages %}<b>{{ BODY }}<e>{% endfor %}"
    cutting = turn.replace("BODY", "m.content.split('</think>')[-1]")
    inline, apart = (
        say("assistant", "<think>Look up.</think>Six."),
        say("assistant", "Six.", thinking="Look up."),
    )
    for answer in inline, apart:
        with pytest.raises(FlakemillError, match=r"thinking of messages\[1\]"):
            example([CHAT[0], answer], cutting)
        example([CHAT[0], answer, CHAT[0], CHAT[3]], cutting)
    example([CHAT[0], inline], turn.replace("BODY", "m.content.split('<think>')[-1].replace('think', '')"))
    calling = turn.replace("BODY", "m.tool_calls[0].function.name if m.tool_calls else m.content")
    with pytest.raises(FlakemillError, match=r"'I will look.' of messages.1., which also calls"):
        example([CHAT[0], CHAT[1] | {"content": "I will look."}], calling)


def names_used(tok):
    """Each template prints its own name."""
    options = [{}, {"template_variables": {"tools": [{}]}}, {"template_variables": {"tools": []}}]
    return [tok.apply_chat_template(CHAT[:1], **each) for each in options]


@pytest.mark.parametrize(
    ("config", "files", "expected"),
    [
        ([{"name": "default", "template": "a"}, {"name": "tool_use", "template": "b"}], {}, "aba"),
        ({"default": "a", "tool_use": "b"}, {"chat_template.jinja": "c"}, "ccc"),
        ("a", {"chat_template.jinja": "c", "additional_chat_templates/tool_use.jinja": "d"}, "cdc"),
        (None, {"chat_template.json": '{"chat_template": "e"}'}, "eee"),
        ("a", {"chat_template.json": '{"chat_template": "e"}'}, "aaa"),
    ],
)
def test_templates_are_found_and_kept(tmp_path, config, files, expected):
    folder = write_model(tmp_path / "model", small_spec(), chat_template=config)
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    tok = Tokenizer(folder)
    for name in ("alone.json", "folder", "model"):
        tok.save(tmp_path / name)
    saved = [Tokenizer(tmp_path / name) for name in ("alone.json", "folder", "model")]
    for twin in (tok, *saved, pickle.loads(pickle.dumps(tok))):
        assert (names_used(twin), twin.fingerprint) == (list(expected), tok.fingerprint)
    # Token files hold the fingerprint, which has only ever covered a default in the config or its own file.
    counted = None if expected == "eee" else expected[0]
    assert (
        tok.fingerprint
        == Tokenizer(write_model(tmp_path / "one", small_spec(), chat_template=counted)).fingerprint
    )


def test_stored_named_templates():
    tok = Tokenizer(Path(__file__).parents[2] / "fixtures" / "tokenizer-named-templates-v1.json")
    assert (names_used(tok), tok.chat_template) == (["a", "b", "a"], "a")


def test_a_template_by_argument_or_by_name(tmp_path):
    tok = Tokenizer(write_model(tmp_path, small_spec(), chat_template=[{"name": "rag", "template": "r"}]))
    assert tok.apply_chat_template(CHAT[:1], chat_template="rag") == "r"
    assert tok.apply_chat_template(CHAT[:1], chat_template="{{ messages[0].content }}") == "Tide?"
    for wanted in (None, "chat_template.jinja"):
        with pytest.raises(FlakemillError, match=r"no chat template called.*\['rag'\]"):
            tok.apply_chat_template(CHAT[:1], chat_template=wanted)
    with pytest.raises(FlakemillError, match="chat_template="):
        tok.chat_template = "{{ 1 }}"
