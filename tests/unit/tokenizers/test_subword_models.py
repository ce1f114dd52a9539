"""WordPiece, Unigram and SentencePiece BPE, on vocabularies small enough to work out on paper."""

import base64

import pytest

from flakemill import FlakemillError, Tokenizer
from flakemill.tokenizers.files.subword_models import as_the_library_reads
from support.models import added, write_model

METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]


def numbered(names):
    return {name: id_ for id_, name in enumerate(names)}


def word_piece():
    options = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None, "lowercase": True}
    return {
        "normalizer": {"type": "BertNormalizer", **options},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "vocab": numbered(["[UNK]", "ca", "cafe", "##s", "##fe", "!", "猫"]),
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 6,
        },
    }


def unigram(**steps):
    scores = {"<unk>": 0, "</s>": 0, "▁": -1, "a": -2, "b": -2, "ab": -5, "▁a": -2.5, "ba": -3, "aa": -3}
    return {
        "added_tokens": [added(0, "<unk>", special=True), added(1, "</s>", special=True)],
        "pre_tokenizer": METASPACE,
        "decoder": METASPACE,
        "model": {"type": "Unigram", "vocab": list(scores.items()), "unk_id": 0},
    } | steps


def character_bpe(**steps):
    names = ["<s>", "▁", "a", "b", "▁a", "b▁a", *BYTES]
    replace = {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}
    return {
        "added_tokens": [added(0, "<s>", special=True), added(len(names), "\n\n")],
        "decoder": {"type": "Sequence", "decoders": [replace, {"type": "ByteFallback"}, {"type": "Fuse"}]},
        "model": {"type": "BPE", "vocab": numbered(names), "merges": ["▁ a", "b ▁a"], "byte_fallback": True},
    } | steps


def load(folder, spec):
    tok = Tokenizer(write_model(folder, spec))
    assert tok.backend == "core"
    return tok


def names(tok, text, **options):
    return " ".join(map(tok._engine.token_name, tok.encode(text, **options)))


def test_word_piece_takes_the_longest_pieces_or_none(tmp_path):
    tok = load(tmp_path, word_piece())
    assert names(tok, "CAFÉS!猫猫\tcafex cafess cafesss") == "cafe ##s ! 猫 猫 [UNK] cafe ##s ##s [UNK]"
    assert tok.decode(tok.encode("Cafés ! ca")) == "cafes! ca"


def test_unigram_takes_the_best_path_and_fuses_what_is_unknown(tmp_path):
    tok = load(tmp_path, unigram())
    assert names(tok, "ab aba xyb") == "▁a b ▁a ba ▁ <unk> b"
    assert names(tok, "baaa") == "▁ ba aa"
    assert names(tok, "a</s>", allow_special=False) == "▁a <unk>"
    assert names(tok, "a</s>a", allow_special=True) == "▁a </s> ▁a"
    assert tok.decode(iter(tok.encode("</s>ab a", allow_special=True)), skip_special_tokens=True) == "ab a"


def test_scores_are_read_with_the_library_s_rounding():
    assert as_the_library_reads(-2.5) == -2.5
    assert as_the_library_reads(-3.6241567134857178) == -36241567134857178 / 1e16
    assert as_the_library_reads(1.5e-07) == 15 / 1e8


PREPEND = [
    {"type": "Prepend", "prepend": "▁"},
    {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ({"normalizer": {"type": "Sequence", "normalizers": PREPEND}}, "▁a \n\n ▁a \n\n ▁ ▁a"),
        ({"normalizer": PREPEND[1]}, "a \n\n a \n\n ▁a"),
        ({"pre_tokenizer": METASPACE}, "▁a \n\n ▁a \n\n ▁a"),
        ({"pre_tokenizer": METASPACE | {"prepend_scheme": "first"}}, "▁a \n\n a \n\n ▁a"),
    ],
)
def test_each_prefix_rule_holds_around_added_tokens(tmp_path, steps, expected):
    tok = load(tmp_path, character_bpe(**steps))
    assert names(tok, "a\n\na\n\n a") == expected
    assert names(tok, "a<s>a<s> a", allow_special=True) == expected.replace("\n\n", "<s>")
    rows = tok.encode_batch(["a\n\na\n\n a", "", "\n\n"] * 20_000, threads=2)
    assert [row.tolist() for row in rows[-3:]] == [tok.encode("a\n\na\n\n a"), [], [262]]


def test_a_token_that_spans_a_space_is_never_cut(tmp_path):
    tok = load(tmp_path, character_bpe(normalizer=PREPEND[1]))
    assert tok.encode("b a" * 30_000) == [5] * 30_000


def test_bytes_stand_in_for_unknown_characters(tmp_path):
    tok = load(tmp_path, character_bpe(normalizer=PREPEND[1]))
    assert names(tok, "a猫") == "a <0xE7> <0x8C> <0xAB>"
    assert tok.decode(tok.encode("a猫 b")) == "a猫 b"
    assert tok.decode(tok.encode("a猫")[:-1]) == "a\ufffd\ufffd"


@pytest.mark.parametrize("data", [b"", b"\xff\xff\xff\x7fabc", b"\0\4\0\0" + b"\xff" * 1024])
def test_a_damaged_character_map_is_an_error(tmp_path, data):
    normalizer = {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(data).decode()}
    with pytest.raises(FlakemillError, match=r"tokenizer\.json: its precompiled_charsmap is damaged"):
        Tokenizer(write_model(tmp_path, unigram(normalizer=normalizer)))


@pytest.mark.parametrize(
    "spec",
    [
        unigram(pre_tokenizer=METASPACE | {"split": False}),
        unigram(normalizer={"type": "NFKC"}),
        unigram(decoder={"type": "Fuse"}),
        character_bpe(),
        character_bpe(normalizer={"type": "Sequence", "normalizers": PREPEND[::-1]}),
        word_piece() | {"pre_tokenizer": {"type": "Whitespace"}},
    ],
)
def test_what_the_core_cannot_run_exactly_goes_to_the_library(tmp_path, spec):
    assert Tokenizer(write_model(tmp_path, spec)).backend == "tokenizers"
