"""Chats of many shapes under real models' templates: those of the shared data, and those in TRL's wheel."""

import json
import re
from datetime import date
from importlib.util import find_spec
from pathlib import Path

import pytest
from transformers.utils.chat_template_utils import render_jinja_template

from flakemill import FlakemillError
from support.chat_shapes import SHAPES, fault_of, stretches, tokenizer_for, variables_for

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TOKENS = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>", "unk_token": "<unk>"}
GENERATION_TAG = re.compile(r"(\{%[-+]?\s*(?:end)?)generation")
# TRL leaves the thinking of these unlearnt where the generation prompt turns thinking off, learns a last
# eos after the stop token, or takes an earlier answer's lone `</think>` for a part of the header.
TRL_DIFFERS = ("laguna", "minicpmv4_7", "qwen3_5_nothink", "phi3", "phi4_mini", "deepseekv4_1")


@pytest.fixture(scope="module")
def trl_templates():
    if (trl := find_spec("trl")) is None:
        pytest.skip("needs trl")
    return sorted(Path(trl.origin).with_name("chat_templates").glob("*.jinja"))


def ours(tok, template, shape):
    options = {"chat_template": template, "template_variables": variables_for(shape)}
    return stretches(
        tok, tok.apply_chat_template(SHAPES[shape], return_assistant_tokens_mask=True, **options)
    )


def theirs(template, shape):
    """The prompt and its tagged stretches, or None if transformers fails or loses a word."""
    variables = variables_for(shape)
    messages = [
        message | dict.fromkeys(["thinking", "reasoning"], message["reasoning_content"])
        if "reasoning_content" in message
        else {key: value for key, value in message.items() if value is not None}
        for message in SHAPES[shape]
    ]
    try:
        (text,), spans = render_jinja_template(
            [messages],
            tools=variables.get("tools"),
            chat_template=template,
            return_assistant_tokens_mask=bool(GENERATION_TAG.search(template)),
            strftime_now=date.fromisoformat(variables["now"]).strftime,
            **TOKENS,
        )
    except Exception:
        return None
    words = set(re.findall(r"(?:Yy|Nn)[a-z]+", json.dumps([messages, variables]))) - {"Yyc", "Nnport"}
    tagged = [text[start:stop] for start, stop in spans[0]] if spans else []
    return (text, tagged) if all(word in text for word in words) else None


def faults_under(files):
    for file in files:
        template = file.read_text()
        tok = tokenizer_for(template)
        for shape in SHAPES:
            expected = theirs(template, shape)
            try:
                found = ours(tok, template, shape)
            except FlakemillError as error:
                if expected:
                    yield file.name, shape, str(error)
                continue
            if fault := fault_of(found):
                yield file.name, shape, fault
            # transformers prints parts and data as Python does, and adds no stop token to a last answer.
            text = "".join(text for _, text in found)
            is_comparable = expected and shape not in ("parts", "tool data")
            if is_comparable and not re.fullmatch(re.escape(expected[0]) + r"(<\|\w+\|>)?", text):
                yield file.name, shape, "another prompt"


def test_the_shared_templates(shared_data):
    files = sorted((shared_data / "chat-templates").glob("*.jinja"))
    assert files and list(faults_under(files)) == []


def test_trl_s_templates(trl_templates):
    originals = [file for file in trl_templates if not file.stem.endswith("_training")]
    assert originals and list(faults_under(originals)) == []


def test_without_its_tags_a_template_gets_the_mask_that_trl_s_tags_give(trl_templates):
    compared = 0
    for file in trl_templates:
        if not file.stem.endswith("_training") or file.stem.startswith(TRL_DIFFERS):
            continue
        template = file.read_text()
        tok, untagged = tokenizer_for(template), GENERATION_TAG.sub(r"\1with", template)
        for shape in SHAPES.keys() - {"parts", "tool data"}:
            if "weight" not in str(SHAPES[shape]) and (expected := theirs(template, shape)):
                learnt = [text for is_learnt, text in ours(tok, untagged, shape) if is_learnt]
                assert "".join("".join(learnt).split()) == "".join("".join(expected[1]).split()), (
                    file.name,
                    shape,
                )
                compared += 1
    assert compared > 1000
