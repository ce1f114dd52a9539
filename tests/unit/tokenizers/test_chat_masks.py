"""A mask covers what the model has to write, whatever the template's habits."""

from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flakemill import BPETokenizer, FlakemillError
from support.chat_formats import SPECIAL, TEMPLATES, call, learnt, say

pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning", "ignore:.*(not taught to stop|out the thinking)"
)

TOK = BPETokenizer(special_tokens=SPECIAL)
CHAT = [
    say("system", "Be brief."),
    say("user", "Tide?"),
    say("assistant", "", tool_calls=[call()]),
    say("tool", "06:10"),
    say("assistant", "Six.", reasoning_content="Round it."),
    say("user", "Next?"),
    say("assistant", "Noon.", reasoning_content="Add six."),
]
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
        "\n<think>Add six.</think>\nNoon.",
    ],
    "gpt-oss": [
        ' to=tide<h>{"at": 1}<more>',
        "<lane>final<h>Six.<e>",
        "<lane>analysis<h>Add six.<e><b>assistant<lane>final<h>Noon.<done>",
    ],
}


def under(family):
    return partial(learnt, TOK, chat_template=TEMPLATES.get(family, family))


def each(body):
    return "{% for m in messages %}" + body + "{% endfor %}"


@pytest.mark.parametrize("family", TEMPLATES)
def test_calls_answers_and_thoughts(family):
    masked, expected = under(family), EXPECTED[family]
    assert masked(CHAT) == expected
    assert masked(CHAT, train_on="last") == expected[2:]
    for number, index in enumerate([2, 4, 6]):
        weighted = [message | {"weight": int(place != index)} for place, message in enumerate(CHAT)]
        assert masked(weighted) == expected[:number] + expected[number + 1 :]


@pytest.mark.parametrize("family", TEMPLATES)
def test_a_long_chat(family):
    assert (
        under(family)(CHAT[:1] + CHAT[1:5] * 6 + CHAT[5:]) == EXPECTED[family][:2] * 6 + EXPECTED[family][2:]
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
        runs = under(family)(messages)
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


def test_a_last_answer_with_no_stop_token_warns():
    with pytest.warns(UserWarning, match="not taught to stop"):
        under("glm")(CHAT[5:])
    assert under("glm")([*CHAT[5:], say("user", "")]) == ["\n<think></think>\nNoon.<user>"]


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
