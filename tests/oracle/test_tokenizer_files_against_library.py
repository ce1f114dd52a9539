"""Tokenizer against Hugging Face's `tokenizers`, on real files and on look-alikes of gated ones."""

import json
import lzma
import os
import pickle
import random
import subprocess
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from flakemill import BPETokenizer, FlakemillError, SimpleTokenizer, Tokenizer
from flakemill.tokenizers.engines import patterns
from support.models import REPOSITORIES, SAMPLE, added, model_folder, small_spec, write_model
from support.project import CHECKOUT
from support.stand_ins import STAND_INS, TRAINING_TEXT
from support.tricky_text import FRAGMENTS, text_with
from support.vocabularies import long_text

# The first release ran these in the library.
RELEASED_FINGERPRINTS = {"bert": "d139e34fa08d408f", "t5": "736bac70a343f562"}
MODELS = [*REPOSITORIES, *STAND_INS]
SPELLINGS = ["<|endoftext|>", "<s>", "</s>", "<mask>", "<|im_end|>", "<|eot_id|>", "[SEP]", "<tool_call>"]
SPELLINGS += ["<|endoftext", "<extra_id_1>", "<é>", "<e\u0301>", "<left>", "<right>", "<left>x", "\t"]
# The library needs minutes for every text of the shared corpora.
WHOLE_CORPORA = os.environ.get("FLAKEMILL_WHOLE_CORPORA") == "1"


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    @cache
    def folder_and_both(name):
        if name in REPOSITORIES:
            folder = model_folder(name)
        else:
            folder = write_model(tmp_path_factory.mktemp(name), json.loads(STAND_INS[name]().to_str()))
        return folder, Tokenizer(folder), tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))

    return folder_and_both


@pytest.fixture(scope="module")
def corpora(shared_data):
    """A seeded sample of each shared corpus, or all of it."""
    found = []
    for path in sorted(shared_data.glob("text/*.jsonl.xz")):
        with lzma.open(path) as file:
            found.append(
                [json.loads(line)["text"] for line in file.readlines(-1 if WHOLE_CORPORA else 13 << 20)]
            )
    for path in sorted(shared_data.glob("snli/plain_text/*.parquet")):
        found.append(
            [text for name in ("premise", "hypothesis") for text in pq.read_table(path)[name].to_pylist()]
        )
    lines = (shared_data / "chat" / "oasst1-en.jsonl").read_bytes().splitlines()
    found.append([message["content"] for line in lines for message in json.loads(line)["messages"]])
    if WHOLE_CORPORA:
        return [text for texts in found for text in texts]
    return [text[:500] for texts in found for text in random.Random(0).sample(texts, 200)]


def rows(batch):
    return [row.tolist() for row in batch]


@pytest.mark.parametrize("name", MODELS)
def test_shared_corpora(load, corpora, name):
    _, ours, theirs = load(name)
    assert ours.backend == "core"
    assert ours.vocab_size == ours._id_limit == theirs.get_vocab_size()
    for start in range(0, len(corpora), 300):
        texts = corpora[start : start + 300]
        expected = [encoding.ids for encoding in theirs.encode_batch_fast(texts)]
        assert rows(ours.encode_batch(texts, allow_special=True)) == expected


@pytest.mark.parametrize("name", MODELS)
def test_generated_text(load, name):
    _, ours, theirs = load(name)
    controls = ours._engine.special_ids - {theirs.token_to_id("<unk>"), theirs.token_to_id("[UNK]")}

    @settings(max_examples=40)
    @given(st.lists(text_with(*SPELLINGS), max_size=4), st.booleans())
    def check(texts, framed):
        expected = [theirs.encode(text, add_special_tokens=framed).ids for text in texts]
        options = {"add_special_tokens": framed, "allow_special": True}
        assert [ours.encode(text, **options) for text in texts] == expected
        assert rows(ours.encode_batch(texts, **options)) == expected

        options = {"add_special_tokens": False, "allow_special": False}
        plain = [ours.encode(text, **options) for text in texts]
        assert rows(ours.encode_batch(texts, **options)) == plain
        assert all(controls.isdisjoint(ids) for ids in plain)
        for text, ids in zip(texts, plain, strict=True):
            whole = theirs.encode(text, add_special_tokens=False).ids
            if ours._engine.special_ids.isdisjoint(whole):
                assert ids == whole

        if name != "odd":  # the library garbles an added token such as <é>
            for ids in expected:
                assert ours.decode(ids, skip_special_tokens=framed) == theirs.decode(ids, framed)

    check()


@pytest.mark.parametrize("name", ["roberta", "llama3", "odd", "t5", "llama2", "mistral", "gemma"])
def test_a_prompt_has_the_library_s_ids(load, tmp_path, name):
    folder, ours, theirs = load(name)
    names = list(ours._engine.special.tokens)[-3:]
    template = "{% for m in messages %}" + " {{ m.content }}".join(names) + " x{% endfor %}"
    spec = json.loads((folder / "tokenizer.json").read_bytes())
    tok = Tokenizer(write_model(tmp_path, spec, chat_template=template))
    prompt = tok.apply_chat_template([{"role": "user", "content": text} for text in SAMPLE])
    assert tok.encode(prompt) == theirs.encode(prompt, add_special_tokens=False).ids


@pytest.mark.parametrize("name", ["smollm2", "bert", "qwen2"])
def test_saving_and_pickling_change_nothing(load, tmp_path, name):
    _, ours, _ = load(name)
    ours.save(tmp_path / "alone.json")
    text = " ".join(FRAGMENTS + SPELLINGS)
    ids = ours.encode(text, allow_special=True)
    assert tokenizers.Tokenizer.from_file(str(tmp_path / "alone.json")).encode(text).ids == ids
    twin = pickle.loads(pickle.dumps(Tokenizer(tmp_path / "alone.json")))
    assert (twin.fingerprint, twin.encode(text, allow_special=True)) == (ours.fingerprint, ids)


@pytest.mark.parametrize("pattern", [*patterns.NAMES, None])
def test_the_library_reads_what_we_train(tmp_path, pattern):
    ours = (
        BPETokenizer(pattern=pattern, special_tokens=["<|im_end|>", "<é>"]) if pattern else SimpleTokenizer()
    )
    ours.train(TRAINING_TEXT, vocab_size=700)
    ours.save(tmp_path / "tokenizer.json")
    theirs = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    assert Tokenizer(tmp_path).fingerprint == ours.fingerprint
    for text in [*TRAINING_TEXT[10:], long_text(99, 500), " ".join(SPELLINGS), "".join(SPELLINGS)]:
        assert ours.encode(text, allow_special=True) == theirs.encode(text).ids


def unknown_pattern(spec):
    spec["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] = r"\p{L}{1,2}|\P{L}"


def missing_byte(spec):
    spec["model"]["vocab"]["zz"] = spec["model"]["vocab"].pop("z")


def missing_byte_and_unk(spec):
    missing_byte(spec)
    spec["model"]["unk_token"] = "<unk>"


@pytest.mark.parametrize(
    ("change", "backend"),
    [
        (unknown_pattern, "tokenizers"),
        (missing_byte, "core"),
        (missing_byte_and_unk, "tokenizers"),
        (lambda spec: spec.update(normalizer={"type": "NFKC"}), "tokenizers"),
        (lambda spec: spec["pre_tokenizer"]["pretokenizers"][1].update(add_prefix_space=True), "tokenizers"),
        (lambda spec: spec["added_tokens"].append(added(999, "cat s")), "tokenizers"),
        (lambda spec: spec["added_tokens"][2].update(single_word=True), "tokenizers"),
        (
            lambda s: s["added_tokens"].append(added(s["model"]["vocab"]["at"], "at", special=True)),
            "tokenizers",
        ),
        (
            lambda s: s["added_tokens"].append(added(s["model"]["vocab"]["!"], "!", special=True)),
            "tokenizers",
        ),
        (lambda s: s["model"]["vocab"].update({"猫 x": len(s["model"]["vocab"])}), "core"),
        (lambda spec: spec["model"]["merges"].append(spec["model"]["merges"][0]), "core"),
    ],
)
def test_near_misses_are_never_approximated(tmp_path, change, backend):
    spec = small_spec(pattern="llama3")
    change(spec)
    ours, theirs = Tokenizer(write_model(tmp_path, spec)), tokenizers.Tokenizer.from_str(json.dumps(spec))
    assert ours.backend == backend
    for text in [*SAMPLE, "catz thze ² a<s>b <s> 猫 x"]:
        assert ours.encode(text, allow_special=True) == theirs.encode(text).ids
    assert ours.encode("Hello there", allow_special=False) == theirs.encode("Hello there").ids


def test_a_normaliser_can_make_more_ids_than_there_were_bytes(load):
    _, ours, theirs = load("t5")
    text = "\ufdfa" * 50  # one character for four words
    expected = theirs.encode(text).ids
    assert len(expected) > 2 * len(text.encode())
    assert rows(ours.encode_batch([text] * 6000, threads=2)) == [expected] * 6000


@pytest.mark.parametrize("name", ["t5", "llama2", "nllb", "gpt_oss", "deepseek"])
def test_a_word_longer_than_a_block(load, name):
    _, ours, theirs = load(name)
    text = "".join(random.Random(0).choices("aathe猫жZ", k=40_000))
    assert ours.encode(text) == theirs.encode(text).ids


def test_made_up_files_of_each_family(monkeypatch):
    monkeypatch.syspath_prepend(CHECKOUT)
    monkeypatch.setattr("flakemill._native.characters.use_vectors", bool)  # leave that choice as it is
    for seed in range(150):
        import_module("tools.fuzz.families").families(random.Random(seed))


@pytest.mark.parametrize(("name", "released"), RELEASED_FINGERPRINTS.items())
def test_the_fingerprint_does_not_follow_the_backend(load, name, released):
    assert load(name)[1].fingerprint.startswith(released)


def test_with_tokenizers_1(load, tmp_path):
    folder = Path(os.environ.get("FLAKEMILL_TOKENIZERS_1", Path(sys.prefix, "tokenizers-1.0")))
    if not folder.is_dir():
        pytest.skip(f"needs tokenizers 1.0 installed in {folder}")
    trained = write_model(tmp_path / "trained", small_spec(pattern="gpt2-digits", special_tokens=["<mask>"]))
    names = ["bert", "t5", "roberta", "llama3", "qwen2"]
    Tokenizer(write_model(tmp_path / "saved", small_spec(), eos_token="<pad>")).save(tmp_path / "saved")
    folders = [*(load(name)[0] for name in names), trained, tmp_path / "saved"]
    (tmp_path / "texts.json").write_text(json.dumps([*SAMPLE, "", "e\u0301 " + " x ".join(SPELLINGS)]))
    script = Path(__file__).parents[1] / "support" / "check_with_library.py"
    env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(folder), *sys.path])}
    command = [sys.executable, "-P", script, tmp_path / "texts.json", *folders]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.stdout.split() == ["1.0.0", *["core"] * 7, "tokenizers"], done.stderr
    with pytest.raises(FlakemillError, match=r"needs 1\.0"):
        Tokenizer(tmp_path / "newer")
