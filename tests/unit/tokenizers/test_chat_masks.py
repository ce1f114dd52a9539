"""A mask covers what the model has to write, whatever the template's habits."""

from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flakemill import BPETokenizer, FlakemillError
from flakemill.tokenizers.chat.turns import Turns
from support.chat_formats import SPECIAL, TEMPLATES, call, learnt, say

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TOK = BPETokenizer(special_tokens=SPECIAL)
CHAT = [
    say("system", "Be brief."),
    say("user", "Tide?"),
    say("assistant", "", tool_calls=[call()]),
    say("tool", "06:10"),
    say("assistant", "Six."),
    say("user", "Next?"),
    say("assistant", "Noon."),
]
THINKERS = ("qwen3", "glm", "gpt-oss")
CALL = '<call>tide{"at": 1}</call>'
EXPECTED = {
    "llama3": ['{"name": "tide", "arguments": {"at": 1}}<more>', "Six.<e>", "Noon.<e>"],
    "qwen3": [f"{CALL}<e>", "Six.<e>", "<think>Add six.</think>Noon.<e>"],
    "gemma": [f"{CALL}<result>", "Six.<e>", "Noon.<e>"],
    "mistral": [f"{CALL}</s>", " Six.</s>", " Noon.</s>"],
    "deepseek": ['<call>tide<h>{"at": 1}</call><e>', "Six.<e>", "Noon.<e>"],
    "glm": [
        f"\n<think></think>{CALL}<result>",
        "\n<think></think>\nSix.<user>",
        "\n<think>Add six.</think>\nNoon.<user>",
    ],
    "gpt-oss": [
        ' to=tide<h>{"at": 1}<more>',
        "<lane>final<h>Six.<e>",
        "<lane>analysis<h>Add six.<e><b>assistant<lane>final<h>Noon.<done>",
    ],
}


def under(family):
    return partial(learnt, TOK, chat_template=TEMPLATES.get(family, family))


def chat_for(family):
    thoughts = {4: "Round it.", 6: "Add six."} if family in THINKERS else {}
    return [message | {"reasoning_content": thoughts.get(index)} for index, message in enumerate(CHAT)]


def each(body):
    return "{% for m in messages %}" + body + "{% endfor %}"


@pytest.mark.parametrize("family", TEMPLATES)
def test_calls_answers_and_thoughts(family):
    masked, expected, chat = under(family), EXPECTED[family], chat_for(family)
    assert masked(chat) == expected
    assert masked(chat, train_on="last") == expected[2:]
    for number, index in enumerate([2, 4, 6]):
        weighted = [message | {"weight": int(place != index)} for place, message in enumerate(chat)]
        assert masked(weighted) == expected[:number] + expected[number + 1 :]


@pytest.mark.parametrize("family", TEMPLATES)
def test_a_long_chat(family):
    chat = chat_for(family)
    assert (
        under(family)(chat[:1] + chat[1:5] * 6 + chat[5:]) == EXPECTED[family][:2] * 6 + EXPECTED[family][2:]
    )


@pytest.mark.parametrize("family", TEMPLATES)
def test_no_text_of_others_is_covered_and_none_of_the_assistant_s_is_missed(family):
    def texts(letter):
        pieces = st.sampled_from([letter, letter, " ", "\n", "<think>", "</think>", "<e>", "98888888"])
        return st.lists(pieces, max_size=4).map("".join)

    rounds = st.lists(st.tuples(texts("Ü"), st.none() | texts("Ü"), texts("Ä")), min_size=1, max_size=3)

    @settings(max_examples=25)
    @given(rounds)
    def check(rounds):
        messages = []
        for question, result, answer in rounds:
            used = [] if result is None else [CHAT[2], say("tool", result)]
            messages += [say("user", question), *used, say("assistant", answer)]
        try:
            runs = under(family)(messages)
        except FlakemillError as error:
            assert "leaves out" in str(error) and "think>" in str(messages)
            return
        prompt = TOK.apply_chat_template(messages, chat_template=TEMPLATES[family])
        assert len(runs) == sum(message["role"] == "assistant" for message in messages)
        assert ("".join(runs).count("Ü"), "".join(runs).count("Ä")) == (0, prompt.count("Ä"))

    check()


def test_what_the_generation_prompt_gives_is_not_learnt():
    chat, quiet = [say("user", "a"), say("assistant", "b")] * 2, {"enable_thinking": False}
    assert under("qwen3")(chat) == ["b<e>", "<think></think>b<e>"]
    assert under("qwen3")(chat, template_variables=quiet) == ["b<e>", "b<e>"]
    opened = each("<b>{{ m.content }}<e>") + "{% if add_generation_prompt %}<b><think>{% endif %}"
    chat = [chat[0], say("assistant", "<thin air"), chat[0], say("assistant", "<think>x</think>y")]
    assert under(opened)(chat) == ["<thin air<e>", "x</think>y<e>"]


def test_words_after_a_result_in_the_same_turn_are_learnt():
    chat = [CHAT[1], CHAT[2] | {"content": "So: "}, *CHAT[3:5]]
    assert under("gemma")(chat) == [f"{CALL}<result>", "So: Six.<e>"]


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (each("<b>{{ m.role }}{{ loop.index }}:{{ m.content }}<e>"), "b<e>"),
        (each("<b>{{ m.content }}<h></s>"), "b<h></s>"),
        (each("<b>{{ m.content }}<e>") + "<b>", "b<e>"),
        (each("<b>{{ m.content | upper | tojson(ensure_ascii=true) }}<e>"), 'B"<e>'),
        (each("<b>{{ m.content[:30] }}<e>"), "b<e>"),
    ],
)
def test_other_habits(template, expected):
    assert under(template)([say("user", "a"), say("assistant", "b")] * 6) == [expected] * 6


def test_answers_that_open_the_chat_or_follow_each_other():
    chat = [say("assistant", "a"), say("assistant", "b", weight=0), say("assistant", "c")]
    assert under("llama3")(chat) == ["a<e>", "c<e>"]


def test_a_template_that_looks_a_tool_up_by_its_name():
    template = each(
        "<b>{{ m.role }}<h>{% if m.tool_calls %}{% set name = m.tool_calls[0].function.name %}"
        "{{ name ~ '()<more>' if name in ['tide'] else name ~ '<e>' }}{% else %}{{ m.content }}<e>{% endif %}"
    )
    assert under(template)(CHAT[1:5]) == ["tide()<more>", "Six.<e>"]


def test_a_result_may_be_headed_by_the_name_of_a_later_call():
    template = each(
        "{% if m.tool_calls %}<b>{{ m.tool_calls[0].function.name }}<e>{% else %}<b>"
        "{{ messages[-2].tool_calls[0].function.name if m.role == 'tool' and messages[-2].tool_calls }}"
        "<h>{{ m.content }}<e>{% endif %}"
    )
    template += "{% if add_generation_prompt %}<b>{% endif %}"
    assert under(template)([CHAT[1], *CHAT[2:4] * 2]) == ["tide<e>"] * 2


def test_generation_tags_still_spare_results_and_turns_of_weight_0():
    masked = under(
        each(
            "{% if m.role == 'assistant' %}{% generation %}({% endgeneration %}:{% generation %}"
            "{{ m.tool_calls[0].function.name ~ '=' ~ loop.nextitem.content if m.tool_calls else m.content }}"
            "){% endgeneration %}{% elif m.role != 'tool' %}{{ m.content }}{% endif %};"
        )
    )
    assert masked(CHAT) == ["(", "tide=", ")", "(", "Six.)", "(", "Noon.)"]
    assert masked(CHAT, train_on="last") == ["(", "Noon.)"]


def test_a_last_answer_gets_the_token_that_the_next_turn_would_stop_it_with():
    masked = under("glm")
    assert masked(CHAT[5:]) == masked([*CHAT[5:], say("user", "")]) == ["\n<think></think>\nNoon.<user>"]
    assert masked(CHAT[1:3]) == masked(CHAT[1:4]) == [f"\n<think></think>{CALL}<result>"]
    assert masked(CHAT[5:], add_generation_prompt=True) == ["\n<think></think>\nNoon."]


ASKING = "{{ '<b>assistant\n' if add_generation_prompt }}"
TURNS = each("<b>{{ m.role }}\n{{ m.content }}<e>\n")


@pytest.mark.parametrize(
    ("template", "ending"),
    [
        (
            "<b>system\nSay <b>assistant\n first.<e>\n" + TURNS + ASKING,
            "<e>",
        ),
        (TURNS + "<b>assistant\n<think>", "<e>"),
        (TURNS.replace("<e>", "<h><e>") + "<b>assistant\n", "<h><e>"),
        ("Be kind.\n" + each("### {{ m.role }}: {{ m.content }}\n") + "### assistant: ", "\n"),
        (
            "Be kind."
            + each("{{ '<user>' ~ m.content ~ '<bot>' if m.role == 'user' else m.content ~ '<e>' }}"),
            "<e>",
        ),
        (
            TURNS.replace("<b>", "{% generation %}<b>").replace("<e>", "<e>{% endgeneration %}") + ASKING,
            "<e>",
        ),
        (TURNS.replace("<b>", "{% generation %}<b>{% endgeneration %}"), "<e>"),
    ],
)
def test_no_preamble_or_header_is_learnt_wherever_the_template_puts_them(template, ending):
    chat = [say("assistant", "a"), say("user", "q"), say("assistant", "b")]
    assert [run.lstrip() for run in under(template)(chat)] == ["a" + ending, "b" + ending]


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (lambda start, stop: (start + 1, stop), "cannot be told"),
        (lambda start, stop: (start - 3, stop), "header of an answer"),
        (lambda start, stop: (start, stop + 9), "header of a question"),
        (lambda start, stop: (start, stop + 10), r"messages\[2\]: the mask would hold its text"),
    ],
)
def test_a_mask_that_breaks_the_law_is_never_returned(monkeypatch, wrong, words):
    spans = Turns.spans
    monkeypatch.setattr(Turns, "spans", lambda *args: [wrong(*span) for span in spans(*args)])
    with pytest.raises(FlakemillError, match=words):
        under(TURNS)([say("user", "q"), say("assistant", "ab"), say("user", "r")])


@pytest.mark.parametrize(
    "flag", [{"weight": 0}, {"loss_weight": 0.0}, {"train": False}, {"training": False}, {"masked": True}]
)
def test_each_trainer_s_flag(flag):
    opposite = {key: not value for key, value in flag.items()}
    chat = [say("user", "q", **opposite), say("assistant", "a", **flag), say("assistant", "b", **opposite)]
    assert under(TURNS)(chat) == ["b<e>"]
    with pytest.raises(FlakemillError, match="nothing to learn"):
        under(TURNS)(chat[:2])
    with pytest.raises(FlakemillError, match="must be 0 or 1"):
        under(TURNS)([say("assistant", "a", **dict.fromkeys(flag, "false"))])


def test_a_stretch_of_an_answer_may_be_unlearnt():
    tok = BPETokenizer(special_tokens=SPECIAL)
    tok.train(["Five. No, six."], vocab_size=300)
    details = [
        {"begin_offset": 0, "end_offset": 4, "train": False},
        {"begin_offset": 5, "end_offset": 13, "train": True},
    ]
    parts = [{"type": "text", "text": "Five.", "train": False}, {"type": "text", "text": " No, six."}]
    for answer in say("assistant", "Five. No, six.", train_detail=details), say("assistant", parts):
        assert learnt(tok, [CHAT[1], answer], chat_template=TURNS) == [" No, six.<e>"]
    inside = say("assistant", "Five.", train_detail=[{"begin_offset": 2, "end_offset": 4, "train": True}])
    assert learnt(tok, [CHAT[1], inside], chat_template=TURNS) == [".<e>"]
    parts[0]["text"] = "<think>Five.</think>\n"
    assert under(TURNS)([CHAT[1], say("assistant", parts)]) == [" No, six.<e>"]


@pytest.mark.parametrize(
    ("template", "options", "words"),
    [
        (
            each("{{ m.tool_calls | tojson if m.tool_calls else m.content * 2 }}<e>"),
            {},
            r"cannot mask messages\[4\].*twice.*generation",
        ),
        (
            each(
                "{{ m.tool_calls[0].function.name ~ loop.nextitem.content if m.tool_calls else m.content }}"
            ),
            {},
            r"cannot mask messages\[2\]: no special token",
        ),
        ("qwen3", {"train_on": "first"}, "train_on"),
    ],
)
def test_what_cannot_be_known_is_refused(template, options, words):
    with pytest.raises(FlakemillError, match=words):
        under(template)(CHAT, **options)
