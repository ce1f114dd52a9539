"""Model folders: tokens that only the configuration adds, and files other than tokenizer.json."""

import json
import pickle

import pytest

from flakemill import FlakemillError, Tokenizer
from support.models import SAMPLE, small_spec, write_model

TURN, TIDE = {"content": "<|turn|>", "special": True}, {"content": "<tide>", "special": False}


@pytest.fixture(params=[None, {"type": "Nmt"}], ids=["core", "library"])
def spec(request):
    return small_spec() | {"normalizer": request.param}


def test_tokens_of_the_configuration_get_their_ids_and_keep_them(spec, tmp_path):
    size = len(spec["model"]["vocab"])
    listed = {size + 2: {"content": "  "}, size + 1: TIDE, size: TURN, 2: {"content": "<s>", "special": True}}
    tok = Tokenizer(write_model(tmp_path / "model", spec, added_tokens_decoder=listed, eos_token="<|turn|>"))
    tok.save(tmp_path / "alone.json")
    for twin in (tok, pickle.loads(pickle.dumps(tok)), Tokenizer(tmp_path / "alone.json")):
        assert twin.encode("<tide>  <|turn|>", allow_special=True) == [size + 1, size + 2, size]
        assert size not in twin.encode("<|turn|>", allow_special=False)
        assert (twin.vocab_size, twin.eos_token_id, twin.fingerprint) == (size + 3, size, tok.fingerprint)


def test_a_configuration_that_adds_nothing_leaves_the_fingerprint(spec, tmp_path):
    listed = {token["id"]: token | {"lstrip": True} for token in spec["added_tokens"]}
    config = {"added_tokens_decoder": listed, "additional_special_tokens": ["<s>"]}
    plain, configured = write_model(tmp_path / "a", spec), write_model(tmp_path / "b", spec, **config)
    assert Tokenizer(plain).fingerprint == Tokenizer(configured).fingerprint


def test_an_id_that_cannot_be_had_is_named(spec, tmp_path):
    size = len(spec["model"]["vocab"])
    with pytest.warns(UserWarning, match=rf"'<tide>' the id 900, but it gets {size}"):
        assert Tokenizer(write_model(tmp_path, spec, added_tokens_decoder={900: TIDE})).encode("<tide>") == [
            size
        ]


@pytest.mark.parametrize("listed", [[TIDE], {"x": TIDE}, {"1": {}}, {"1": {"content": 5}}])
def test_a_damaged_list_names_its_file(tmp_path, listed):
    with pytest.raises(FlakemillError, match=r"tokenizer_config\.json"):
        Tokenizer(write_model(tmp_path, small_spec(), added_tokens_decoder=listed))


def write_two_files(folder, spec, newline="\n"):
    (folder / "vocab.json").write_text(json.dumps(spec["model"]["vocab"]))
    lines = ["#version: 0.2", *map(" ".join, spec["model"]["merges"]), ""]
    (folder / "merges.txt").write_bytes(newline.join(lines).encode())


@pytest.mark.parametrize(("name", "newline"), [("", "\n"), ("vocab.json", "\r\n"), ("merges.txt", "\n")])
def test_a_vocabulary_with_its_merges_loads(tmp_path, name, newline):
    write_two_files(tmp_path, small_spec(), newline)
    tok, expected = Tokenizer(tmp_path / name), Tokenizer(write_model(tmp_path / "whole", small_spec()))
    assert (tok.backend, tok.eos_token_id) == ("core", expected.eos_token_id)
    for text in [*SAMPLE, "a</s>"]:
        assert tok.encode(text, allow_special=True) == expected.encode(text, allow_special=True)


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("tokenizer_config.json", {"tokenizer_class": "CLIPTokenizer"}),
        ("config.json", {"model_type": "marian"}),
    ],
)
def test_unknown_rules_are_not_guessed(tmp_path, name, config):
    write_two_files(tmp_path, small_spec())
    (tmp_path / name).write_text(json.dumps(config))
    with pytest.raises(FlakemillError, match=r"splits text is not known.*save_pretrained"):
        Tokenizer(tmp_path)


@pytest.mark.parametrize("name", ["tokenizer.model", "o200k.tiktoken", "vocab.txt", "vocab.json"])
def test_other_formats_say_how_to_convert(tmp_path, name):
    (tmp_path / name).write_bytes(b"\n\x0e\n\x05<unk>\x15\xbf")
    for path in (tmp_path, tmp_path / name):
        with pytest.raises(FlakemillError, match=rf"{name}: it is .* Convert it .*save_pretrained"):
            Tokenizer(path)
    Tokenizer(write_model(tmp_path, small_spec())).save(tmp_path / name)
    assert Tokenizer(tmp_path / name).fingerprint == Tokenizer(tmp_path).fingerprint


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_configuration_that_contradicts_the_file_is_refused(tmp_path):
    rules = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None, "lowercase": True}
    spec = small_spec() | {"normalizer": {"type": "BertNormalizer", **rules}}
    Tokenizer(write_model(tmp_path / "a", spec, do_lower_case=True, strip_accents=None))
    with pytest.raises(FlakemillError, match=r"do_lower_case=False, against tokenizer\.json"):
        Tokenizer(write_model(tmp_path / "b", spec, do_lower_case=False))
