"""Chat, special ids and saved files against `transformers`."""

import json

import pytest
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from flakemill import BPETokenizer, PackedDataset, SimpleTokenizer, TokenArray, Tokenizer
from support.chat_formats import SPECIAL, TEMPLATES, call, learnt, say
from support.models import REPOSITORIES, SAMPLE, model_folder, small_spec, write_model

ROLES = ["bos_token_id", "eos_token_id", "pad_token_id", "unk_token_id"]
# SmolLM2's format, with the tags that let transformers find the assistant's turns.
TAGGED = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' }}{% if m.role == 'assistant' %}"
    "{% generation %}{{ m.content }}<|im_end|>{% endgeneration %}{% else %}{{ m.content }}<|im_end|>"
    "{% endif %}{{ '\\n' }}{% endfor %}"
)


@pytest.fixture(scope="module")
def conversations(shared_data):
    lines = (shared_data / "chat" / "oasst1-en.jsonl").read_bytes().splitlines()
    return [json.loads(line)["messages"] for line in lines]


@pytest.fixture(scope="module")
def smollm2():
    folder = model_folder("smollm2")
    # AutoTokenizer would take GPT-2's class, and with it GPT-2's split in place of the file's.
    return Tokenizer(folder), PreTrainedTokenizerFast.from_pretrained(folder)


def test_prompts_and_ids_of_smollm2(smollm2, conversations):
    ours, theirs = smollm2
    for half, ongoing in (conversations[::2], True), (conversations[1::2], False):
        prompts = [ours.apply_chat_template(messages, add_generation_prompt=ongoing) for messages in half]
        assert prompts == theirs.apply_chat_template(half, tokenize=False, add_generation_prompt=ongoing)
        expected = theirs.apply_chat_template(half, add_generation_prompt=ongoing)["input_ids"]
        assert list(map(ours.encode, prompts)) == expected


def test_masks_need_no_generation_tags(smollm2, conversations):
    ours, theirs = smollm2
    for messages in conversations[::3]:
        messages = [{"role": "system", "content": "Be brief."}, *messages]
        expected = theirs.apply_chat_template(
            messages, chat_template=TAGGED, return_assistant_tokens_mask=True
        )
        found = ours.apply_chat_template(messages, return_assistant_tokens_mask=True)
        assert found == {key: expected[key] for key in ("input_ids", "assistant_masks")}


@pytest.mark.parametrize("family", TEMPLATES)
def test_the_last_answer_is_all_that_follows_the_generation_prompt(tmp_path, family):
    spec, template = small_spec(special_tokens=SPECIAL), TEMPLATES[family]
    folder = write_model(tmp_path, spec, chat_template=template, bos_token="<s>", eos_token="</s>")
    ours, theirs = Tokenizer(folder), PreTrainedTokenizerFast.from_pretrained(folder)
    thought = (
        {"thinking": "Look.", "reasoning_content": "Look."} if family in ("qwen3", "glm", "gpt-oss") else {}
    )
    chat = [say("user", "Tide?"), say("assistant", "Six.", **thought), say("user", "Next?")]
    if family != "deepseek":  # it needs a content of None, which transformers removes
        chat += [say("assistant", "", tool_calls=[call()]), say("tool", "12:20")]
    chat += [say("assistant", " Noon.\n", **thought)]
    for count, message in enumerate(chat, 1):
        messages = chat[:count]
        assert (
            ours.apply_chat_template(messages, tokenize=True)
            == theirs.apply_chat_template(messages)["input_ids"]
        )
        if message["role"] == "assistant":
            whole = theirs.apply_chat_template(messages, tokenize=False)
            asked = theirs.apply_chat_template(messages[:-1], tokenize=False, add_generation_prompt=True)
            asked = asked.removesuffix("<think>\n")  # which no finished turn has
            assert whole.startswith(asked)
            stop = ("<result>" if "tool_calls" in message else "<user>") * (family == "glm")
            assert learnt(ours, messages, train_on="last") == [whole[len(asked) :].removesuffix("\n") + stop]


def test_named_templates_go_both_ways(tmp_path):
    theirs = PreTrainedTokenizerFast.from_pretrained(write_model(tmp_path / "bare", small_spec()))
    theirs.chat_template = {"default": "{{ 1 }}", "tool_use": "{{ 2 }}", "rag": "{{ 3 }}"}
    theirs.save_pretrained(tmp_path / "theirs")
    Tokenizer(tmp_path / "theirs").save(tmp_path / "ours")
    assert AutoTokenizer.from_pretrained(tmp_path / "ours").chat_template == theirs.chat_template


def test_real_chats_fill_packed_rows(smollm2, conversations):
    chats = TokenArray.from_lists(
        smollm2[0].apply_chat_template(each, tokenize=True) for each in conversations
    )
    for overflow in ("drop", "truncate"):
        rows = PackedDataset(chats, 1024, overflow)
        assert rows.counts["tokens"] >= 0.99 * 1024 * len(rows)


def test_the_template_language(tmp_path):
    template = """{{ bos_token }}{% set seen = namespace(count=0) %}
  {% for m in messages %}
    {% if m.role == 'system' %}{{ m.content }}{% continue %}{% endif %}
    {% set seen.count = seen.count + 1 %}
{{ seen.count }} {{ m | tojson }} {{ tools | tojson(indent=1) }} {{ m.name is defined }} {{ dict(a=1) }}
    {% if m.role == 'assistant' %}{% generation %}{{ m.content | trim }}{{ eos_token }}
    {% endgeneration %}{% endif %}
  {% endfor %}
"""
    folder = write_model(tmp_path, small_spec(), chat_template=template, bos_token="<s>", eos_token="</s>")
    messages = [
        {"role": role, "content": " é <b> ", "name": None} for role in ("system", "user", "assistant")
    ]
    tools = [{"name": "ls", "parameters": {"path": "<é>"}}]
    theirs = PreTrainedTokenizerFast.from_pretrained(folder)
    expected = theirs.apply_chat_template(messages, tools=tools, return_assistant_tokens_mask=True)
    found = Tokenizer(folder).apply_chat_template(
        messages, template_variables={"tools": tools}, return_assistant_tokens_mask=True
    )
    assert found == {key: expected[key] for key in ("input_ids", "assistant_masks")}


@pytest.mark.parametrize("name", REPOSITORIES)
def test_special_ids(name):
    ours, theirs = Tokenizer(model_folder(name)), AutoTokenizer.from_pretrained(model_folder(name))
    assert [getattr(ours, role) for role in ROLES] == [getattr(theirs, role) for role in ROLES]
    assert ours.vocab_size == len(theirs)


@pytest.mark.parametrize("pattern", ["gpt2", "gpt2-digits", "llama3", "qwen2", None])
def test_transformers_reads_what_we_save(tmp_path, pattern):
    ours = BPETokenizer(pattern=pattern, special_tokens=["<|x|>"]) if pattern else SimpleTokenizer()
    ours.train(SAMPLE, vocab_size=320)
    ours.save(tmp_path / "folder")
    ours.save(tmp_path / "file.json")
    from_folder = AutoTokenizer.from_pretrained(tmp_path / "folder")
    assert [getattr(from_folder, role) for role in ROLES] == [2, 3, 0, 1]
    text = "<|x|>".join(SAMPLE) + " <s> 1234"
    for theirs in (from_folder, PreTrainedTokenizerFast(tokenizer_file=str(tmp_path / "file.json"))):
        assert theirs.encode(text) == ours.encode(text, allow_special=True)
