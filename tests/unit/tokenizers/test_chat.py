"""Chat templates, loss masks, and messages that spell special tokens."""

import pickle
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flakemill import BPETokenizer, FlakemillError, SimpleTokenizer, Tokenizer
from support.chat_formats import learnt
from support.models import SAMPLE, small_spec, write_model
from support.tricky_text import text_with

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

OPEN, END = 4, 5
TURN = "<|open|>{{ m.role }}\n{{ %s }}<|end|>\n"


def each(body):
    return "{% for m in messages %}" + body + "{% endfor %}"


def chat(*contents):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(contents)]


@pytest.fixture(scope="module", params=["core", "tokenizers"])
def model(request, tmp_path_factory):
    spec = small_spec(special_tokens=["<|open|>", "<|end|>", "<|user|>", "<|assistant|>"])
    spec["post_processor"] = {"type": "RobertaProcessing", "cls": ["<s>", 2], "sep": ["</s>", 3]}
    if request.param == "tokenizers":  # changes nothing, but the core does not know that
        spec["normalizer"] = {"type": "Replace", "pattern": {"String": "cat"}, "content": "cat"}
    folder = tmp_path_factory.mktemp("chat")
    return lambda template: Tokenizer(write_model(folder, spec, chat_template=template))


def test_the_format_without_a_template():
    tok, messages = (
        BPETokenizer(),
        [{"role": "system", "content": "Be kind."}, *chat("Hi", "Hello", "Bye", "")],
    )
    assert tok.apply_chat_template(messages[:3], add_generation_prompt=True) == (
        "<|system|>\nBe kind.\n<|user|>\nHi\n<|assistant|>\nHello\n<|assistant|>\n"
    )
    assert learnt(tok, messages, add_generation_prompt=True) == ["Hello\n", "\n"]
    with pytest.raises(FlakemillError, match="nothing to learn"):
        learnt(tok, messages[:2])
    words = SimpleTokenizer()
    words.train(SAMPLE)
    assert learnt(words, chat("the cat", "sat on", "the", "mat")) == ["sat on", "mat"]


def test_a_header_that_is_a_special_token_is_not_the_end_of_a_turn(model):
    assert learnt(model(None), chat("a", "b", "c", "d")) == ["b\n", "d\n"]


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (each(TURN % "m.content"), [" b <|end|>", "<think>x</think>a<|end|>"]),
        (each(TURN % "m.content | trim") + "</s>", ["b<|end|>", "<think>x</think>a<|end|>"]),
        (each("[{{ m.role }}]{{ m.content }} </s>"), [" b  </s>", "<think>x</think>a </s>"]),
        (each("{{ m.role }}:{{ m.content }}##"), [" b ##", "<think>x</think>a##"]),
    ],
)
def test_masks_cover_the_content_and_the_end_of_the_turn(model, template, expected):
    assert learnt(model(template), chat("a", " b ", " b ", "<think>x</think>a")) == expected


def test_tool_calls_are_the_assistant_s(model):
    tok = model(each(TURN % "m.content ~ (m.tool_calls | tojson if m.tool_calls else '')"))
    call = {"role": "assistant", "content": None, "tool_calls": [{"name": "<|end|>"}]}
    messages = [*chat("a"), call, {"role": "tool", "content": "2"}, {"role": "assistant", "content": "b"}]
    assert learnt(tok, messages) == ['[{"name": "<|end|>", "arguments": {}}]<|end|>', "b<|end|>"]
    assert tok.apply_chat_template(messages, tokenize=True).count(END) == 4


def test_any_message_stays_text(model):
    tok = model(each(TURN % "m.content"))

    @settings(max_examples=50)
    @given(st.lists(text_with("<|end|>", "<|open|>", "<|end", "\U000f0000"), min_size=2, max_size=4))
    def check(contents):
        messages = chat(*contents)
        prompt = tok.apply_chat_template(messages)
        ids = tok.encode(prompt)
        assert (
            ids == tok.apply_chat_template(messages, tokenize=True) == tok.encode_batch([prompt])[0].tolist()
        )
        assert [id_ for id_ in ids if id_ < 8] == [OPEN, END] * len(messages)
        assert tok.decode(ids) == prompt
        # A token that joins the header's line end to the content counts as content.
        expected = [f"{text}<|end|>".lstrip("\n") for text in contents[1::2]]
        assert [turn.lstrip("\n") for turn in learnt(tok, messages)] == expected

    check()


@pytest.mark.parametrize(
    ("template", "contents", "count"),
    [
        (each("{{ m.content }}") + "<|end|>", ["<|e", "nd|>"], 1),
        (each("{{ m.content }}>"), ["<|end|"], 0),
        (each("{{ m.content | replace('X', '') | lower }}"), ["<|ENXD|>"], 0),
        (each("{{ m.content.split('</think>')[-1] }}<|end|>"), ["", "</think><|end|>"], 2),
        (each("{{ m.content | e }}<|end|>"), ["<|end|>"], 1),
    ],
)
def test_a_message_cannot_assemble_a_special_token(model, template, contents, count):
    assert model(template).apply_chat_template(chat(*contents), tokenize=True).count(END) == count


def test_a_template_may_build_a_special_token_from_the_role(model):
    ids = model(each("<|{{ m.role }}|>{{ m.content }}")).apply_chat_template(
        chat("<", "<|user|>"), tokenize=True
    )
    assert [id_ for id_ in ids if id_ < 8] == [6, 7]


def test_what_a_prompt_remembers(model):
    tok = model(each(TURN % "m.content"))
    prompt = tok.apply_chat_template(chat("<|end|>"))
    assert tok.encode(prompt, allow_special=True).count(END) == 2
    assert tok.apply_chat_template(chat("<|end|>"), tokenize=True, allow_special=True).count(END) == 2
    assert tok.encode("<|end|>" + prompt + prompt + "<|end|>").count(END) == 2
    assert tok.encode(pickle.loads(pickle.dumps(prompt))) == tok.encode(prompt)
    with pytest.warns(UserWarning, match="allow_special"):
        assert END not in tok.encode(str(prompt))


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ namespace(__html__=1) }}", "__html__"),
        ("{% include 'tokenizer.json' %}", "no loader"),
        ("{{ raise_exception('Roles must alternate') }}", "Roles must alternate"),
        ("\n{% if %}", "line 2"),
        ("{{ strftime_now('%Y') }}", "template_variables"),
        (each("{{ m.content.split('<|end|>') | join('</s>') }}"), "allow_special"),
    ],
)
def test_a_template_fails_with_one_of_our_errors(model, template, words):
    with pytest.raises(FlakemillError, match=words):
        model(template).apply_chat_template(chat("a<|end|>"))


def test_variables_are_text_too_and_the_date_is_the_caller_s(model):
    tok, variables = (
        model("{{ strftime_now('%Y') }}{{ note }}"),
        {"now": date(1999, 12, 31), "note": "<|end|>"},
    )
    ids = tok.apply_chat_template(chat("a"), template_variables=variables, tokenize=True)
    assert tok.decode(ids, skip_special_tokens=True) == "1999<|end|>"


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ("hello", "list of dicts"),
        ([], "empty"),
        ([chat("a")], r"messages\[0\] must be a dict"),
        ([{"speaker": "human", "value": "a"}], r"messages\[0\] needs a 'role'"),
        (chat("a", None), r"messages\[1\] needs"),
        (chat("a", 5), r"messages\[1\]\['content'\]"),
        (chat("a", "\ud800"), r"messages\[1\]\['content'\].*surrogate"),
        (chat("a", object()), r"messages\[1\]\['content'\]"),
        ([{"role": "robot", "content": "a"}], "'robot'"),
    ],
)
def test_bad_messages_are_named(messages, words):
    with pytest.raises(FlakemillError, match=words):
        BPETokenizer().apply_chat_template(messages)
