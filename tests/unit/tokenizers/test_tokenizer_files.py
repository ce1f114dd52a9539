"""`Tokenizer(path)`: settings, special tokens, and files that are damaged."""

import json
import multiprocessing
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pytest

from flakemill import FlakemillError, Tokenizer
from flakemill.errors import FormatError
from flakemill.tokenizers.files import engine_choice
from support.models import SAMPLE, added, small_spec, write_model

FIXTURES = Path(__file__).parents[2] / "fixtures"
FRAMING = {"type": "RobertaProcessing", "cls": ["<s>", 2], "sep": ["</s>", 3]}


@pytest.fixture(params=["core", "tokenizers"])
def spec(request):
    """The same tokenizer twice: a normaliser that the core lacks sends it to the library."""
    normalizer = {"type": "Nmt"} if request.param == "tokenizers" else None
    return small_spec(special_tokens=["<|end|>"]) | {"normalizer": normalizer, "post_processor": FRAMING}


def roles(tok):
    return tok.bos_token_id, tok.eos_token_id, tok.pad_token_id, tok.unk_token_id


def test_the_post_processor_applies_unless_it_is_turned_off(spec, tmp_path):
    tok = Tokenizer(write_model(tmp_path, spec))
    assert (tok.backend == "tokenizers") == bool(spec["normalizer"])
    bare = tok.encode("the cat", add_special_tokens=False)
    assert tok.encode("the cat") == [2, *bare, 3]
    assert [row.tolist() for row in tok.encode_batch(["the cat", ""])] == [[2, *bare, 3], [2, 3]]
    assert tok.encode_batch(["the cat"], add_special_tokens=False).ids.tolist() == bare
    assert b"".join(map(tok._token_bytes, tok.encode("a 猫"))) == "<s>a 猫</s>".encode()


def test_spelt_special_tokens_are_text_and_warn_once(spec, tmp_path, recwarn):
    tok, text = Tokenizer(write_model(tmp_path, spec)), "a<|end|>b"
    plain = tok.encode(text, allow_special=False)
    assert 4 not in plain
    assert tok.decode(plain, skip_special_tokens=True) == text
    assert 4 in tok.encode(text, allow_special=True)
    assert 4 in tok.encode_batch(pa.array(["x", text]), allow_special=True)[1]
    assert not recwarn
    assert tok.encode_batch(["x", text])[1].tolist() == tok.encode(text) == plain
    assert [("allow_special" in str(w.message), w.filename) for w in recwarn] == [(True, __file__)]


def test_stored_padding_truncation_and_dropout_are_not_applied(spec, tmp_path):
    whole = Tokenizer(write_model(tmp_path, spec))
    spec["truncation"] = {"direction": "Right", "max_length": 3, "strategy": "LongestFirst", "stride": 0}
    spec["padding"] = {"strategy": {"Fixed": 99}, "direction": "Right", "pad_id": 0, "pad_type_id": 0}
    spec["model"]["dropout"] = 0.9
    tok = Tokenizer(write_model(tmp_path, spec))
    assert tok.encode_batch(SAMPLE) == whole.encode_batch(SAMPLE)
    assert tok.fingerprint == whole.fingerprint


def test_settings_come_from_beside_the_file_and_survive_saving(spec, tmp_path):
    bare = Tokenizer(write_model(tmp_path / "model", spec))
    assert roles(bare) == (2, 3, 0, 1)
    write_model(tmp_path / "model", spec, eos_token={"content": "<|end|>"}, pad_token=None, bos_token="!")
    (tmp_path / "model" / "chat_template.jinja").write_text("{{ bos_token }}é{{ eos_token }}", "utf-8")
    tok = Tokenizer(tmp_path / "model" / "tokenizer.json")
    assert roles(tok) == (5, 4, None, 1)
    assert tok.fingerprint != bare.fingerprint
    tok.save(tmp_path / "alone.json")
    tok.save(tmp_path / "folder")
    for twin in (
        Tokenizer(tmp_path / "alone.json"),
        Tokenizer(tmp_path / "folder"),
        pickle.loads(pickle.dumps(tok)),
    ):
        assert (roles(twin), twin.fingerprint) == (roles(tok), tok.fingerprint)
        assert twin.apply_chat_template([{"role": "user", "content": ""}]) == "!é<|end|>"
    with pytest.raises(FlakemillError, match=r"chat_template\.jinja"):
        bare.save(tmp_path / "model")
    assert Tokenizer(write_model(tmp_path, spec, pad_token="<new>")).pad_token_id == bare.vocab_size
    with pytest.raises(FlakemillError, match=r"tokenizer_config.json: pad_token is '<new>'"):
        Tokenizer(tmp_path / "alone.json")


def test_ids_are_as_wide_as_the_largest_needs(tmp_path):
    model = {"type": "WordLevel", "vocab": {"?": 0, "big": 70_000}, "unk_token": "?"}
    tok = Tokenizer(write_model(tmp_path, {"model": model}))
    assert (tok.vocab_size, tok._id_limit, tok.encode_batch(["big"]).ids.tolist()) == (2, 70_001, [70_000])
    with pytest.raises(IndexError, match="id 5"):
        tok.decode([5])


def test_added_tokens_count_and_only_special_ones_are_skipped(spec, tmp_path):
    size = len(spec["model"]["vocab"])
    spec["added_tokens"] += [added(size, "<think>"), added(size + 1, "<|new|>", special=True)]
    tok = Tokenizer(write_model(tmp_path, spec))
    assert tok.vocab_size == size + 2
    assert tok.encode("<think>") == [2, size, 3]
    assert tok.decode([size + 1, size], skip_special_tokens=True) == "<think>"


def test_a_pickle_of_version_1():
    tok = pickle.loads((FIXTURES / "tokenizer-file-v1.pkl").read_bytes())
    assert tok.fingerprint == Tokenizer(FIXTURES / "bpe-tokenizer-v1.json").fingerprint
    assert tok.encode("the cat") == pickle.loads((FIXTURES / "bpe-tokenizer-v1.pkl").read_bytes()).encode(
        "the cat"
    )
    state = tok._state()
    with pytest.raises(FormatError, match="eos has the id 300"):
        tok.__setstate__((1, {**state, "settings": {**state["settings"], "eos": 300}}))
    with pytest.raises(FormatError, match="cut short"):
        tok.__setstate__((1, {**state, "file": state["file"][:-99]}))


def test_a_file_with_settings_of_version_1():
    tok = Tokenizer(FIXTURES / "tokenizer-settings-v1.json")
    assert roles(tok) == (None, 1, None, 0)
    assert tok.apply_chat_template([{"role": "user", "content": "a"}]) == "a b"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda spec: spec.pop("model"), "no model.vocab"),
        (lambda spec: spec["model"]["vocab"].update(zz=9), "'zz' both have the id 9"),
        (lambda spec: spec["model"]["vocab"].update(zz=-1), "'zz' has the id -1"),
        (lambda spec: spec["model"]["vocab"].update(zz=2**40), "'zz' has the id"),
        (lambda spec: spec["model"]["merges"].insert(1, ["q", "q"]), "merge 1 needs 'qq'"),
        (lambda spec: spec["model"]["merges"].insert(1, "a b c"), "merge 1 should be two"),
        (lambda spec: spec["added_tokens"].append(added(9, "<x>")), "'<x>' has the id of"),
        (lambda spec: spec["added_tokens"].append(added(999, "at")), "'at' has another id"),
        (lambda spec: spec["added_tokens"].append(added(999, "\ud800")), r"added_tokens\[4\]"),
        (lambda spec: spec.update(post_processor={**FRAMING, "cls": ["<s>", 999]}), "id 999"),
        (lambda spec: spec.update(normalizer={"type": "Unheard"}), "refuses it"),
        (lambda spec: spec.update(pre_tokenizer=7), "pre_tokenizer"),
    ],
)
def test_an_inconsistent_file_is_refused_by_name(tmp_path, change, words):
    spec = small_spec()
    change(spec)
    with pytest.raises(FormatError, match=rf"tokenizer\.json: .*{words}"):
        Tokenizer(write_model(tmp_path, spec))


@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer_config.json"])
@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{"model": {"vo', "cut short"),
        (b"[" * 10**5, "deeply"),
        (b"[]", "object"),
        (b"version https://git-lfs", "LFS"),
    ],
    ids=["cut", "deep", "list", "pointer"],
)
def test_a_file_that_is_not_json_is_refused_by_name(tmp_path, name, content, words):
    (write_model(tmp_path, small_spec()) / name).write_bytes(content)
    with pytest.raises(FormatError, match=f"{name}: .*{words}"):
        Tokenizer(tmp_path)


def test_wrong_calls(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"tokenizer\.json"):
        Tokenizer(tmp_path)
    with pytest.raises(TypeError, match="vocab_size="):
        Tokenizer(32000)
    with pytest.raises(ValueError, match="vocab_size"):
        Tokenizer(tmp_path, vocab_size=5)
    with pytest.raises(ValueError, match="BPETokenizer"):
        Tokenizer(write_model(tmp_path, small_spec())).train(SAMPLE)


def damage(value, rng):
    """Replace or remove one part, at any depth."""
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if value[key] and isinstance(value[key], dict | list) and rng.random() < 0.8:
        damage(value[key], rng)
    elif rng.random() < 0.2:
        del value[key]
    else:
        value[key] = rng.choice(
            [None, True, -1, 0, 7, 1.5, 2**70, "", "a", "\ud800", [], [[]], {}, {"type": 1}]
        )


def test_random_damage_gives_one_of_our_errors_and_the_same_with_either_parser(tmp_path, monkeypatch):
    sound = json.dumps(
        small_spec(pattern="qwen2") | {"post_processor": FRAMING, "normalizer": {"type": "NFC"}}
    )

    def outcome():
        try:
            tok = Tokenizer(tmp_path)
            ids = [tok.encode("the cat <s>", allow_special=allow) for allow in (True, False)]
            return ids, tok.decode(ids[0]), tok.fingerprint, roles(tok)
        except FlakemillError:
            return None

    loaded = 0
    for seed in range(300):
        spec = json.loads(sound)
        damage(spec, random.Random(seed))
        write_model(tmp_path, spec)
        quick = outcome()
        with monkeypatch.context() as patch:
            patch.setattr(engine_choice, "read_vocabulary", lambda _: None)
            assert outcome() == quick, seed
        loaded += quick is not None
    assert 0 < loaded < 300


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forks_share_one_tokenizer(spec, tmp_path):
    tok, texts = Tokenizer(write_model(tmp_path, spec)), SAMPLE * 300
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: tok.encode_batch(texts, threads=2), range(8))
    assert others == [first] * 7

    def child():
        assert tok.encode_batch(texts, threads=2) == first

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0
