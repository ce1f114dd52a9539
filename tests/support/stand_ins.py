"""Small tokenizers with the settings of models whose files are gated, and with each family's options."""

import base64
import json
from functools import cache

import tokenizers
from tokenizers import AddedToken, Regex, decoders, models, normalizers, pre_tokenizers, processors, trainers

from flakemill.tokenizers.engines import patterns
from support.models import SAMPLE, model_folder
from support.vocabularies import long_text

TRAINING_TEXT = SAMPLE * 5 + [long_text(seed, 200) for seed in range(40)]
BYTE_NAMES = [f"<0x{byte:02X}>" for byte in range(256)]
SPECIAL = ["<unk>", "<s>", "</s>"]
STAND_INS = {}


def stand_in(make):
    STAND_INS[make.__name__] = make
    return make


def edited(tok, change):
    spec = json.loads(tok.to_str())
    change(spec)
    return tokenizers.Tokenizer.from_str(json.dumps(spec))


def byte_level(pattern, prefix_space=False, **options):
    tok = tokenizers.Tokenizer(models.BPE(**options))
    tok.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=prefix_space)
    if pattern:
        tok = edited(tok, lambda spec: spec.update(pre_tokenizer=patterns.pre_tokenizer(pattern)))
    tok.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=1200, initial_alphabet=alphabet, show_progress=False)
    tok.train_from_iterator(TRAINING_TEXT, trainer)
    return tok


@stand_in
def llama3():
    def thin_out(spec):  # as in the real file, some tokens can be had only as whole words
        del spec["model"]["merges"][::7]

    tok = edited(byte_level("llama3", ignore_merges=True), thin_out)
    first = tok.get_vocab_size()
    tok.add_special_tokens(["<|begin_of_text|>", "<|eot_id|>", *(f"<|reserved_{n}|>" for n in range(254))])
    template = processors.TemplateProcessing("<|begin_of_text|> $A", None, [("<|begin_of_text|>", first)])
    tok.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tok


@stand_in
def qwen2():
    tok = byte_level("qwen2")
    tok.normalizer = normalizers.NFC()
    tok.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    tok.add_tokens([AddedToken("<tool_call>", normalized=False)])
    return tok


@stand_in
def odd():
    """Every option of added tokens that the core takes, with a prefix space and NFC."""
    tok = byte_level(None, prefix_space=True)
    tok.normalizer = normalizers.Sequence([normalizers.NFC()])
    tok.add_special_tokens([AddedToken("<left>", lstrip=True), AddedToken("<right>", rstrip=True)])
    tok.add_special_tokens([AddedToken("<s>", normalized=True), AddedToken("</s>", lstrip=True, rstrip=True)])
    tok.add_tokens(["<e\u0301>", "  ", "\t", "the", AddedToken("<left>x", normalized=False)])
    return tok


@stand_in
def gpt_oss():
    tok = byte_level("o200k", ignore_merges=True)
    tok.add_special_tokens(["<|endoftext|>"])
    return tok


@stand_in
def tekken():
    tok = byte_level("tekken", ignore_merges=True)
    split = pre_tokenizers.Split(Regex(patterns.REGEXES["tekken"]), "removed", invert=True)
    tok.pre_tokenizer = pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(False, use_regex=False)])
    return tok


@stand_in
def deepseek():
    tok = byte_level("deepseek")
    tok.normalizer = normalizers.Sequence([])
    tok.add_tokens(
        [AddedToken(text, normalized=False) for text in ("<tool_call>", "<left>", "<left>x", "a the")]
    )
    return tok


def character_bpe(*, byte_fallback=True, alphabet=40, **options):
    """Trained on whole texts, so that tokens span spaces, and merges spell special tokens."""
    tok = tokenizers.Tokenizer(models.BPE(unk_token="<unk>", **{"fuse_unk": True} | options))
    tok.normalizer = normalizers.Replace(" ", "▁")
    trainer = trainers.BpeTrainer(
        vocab_size=700,
        special_tokens=SPECIAL + BYTE_NAMES * byte_fallback,
        limit_alphabet=alphabet,
        initial_alphabet=list("▁<>/s"),
        max_token_length=9,
        show_progress=False,
    )
    tok.train_from_iterator([*TRAINING_TEXT, "<|assistant|> hi", *["a<s>b<s>c<s>d</s>e</s>"] * 9], trainer)

    def finish(spec):
        spec["model"]["byte_fallback"] = byte_fallback
        del spec["added_tokens"][len(SPECIAL) :]

    tok = edited(tok, finish)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tok.decoder = decoders.Sequence(steps)
    return tok


@stand_in
def llama2():
    tok = character_bpe()
    tok.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tok.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", 1)])
    return tok


@stand_in
def early_llama2():
    """Its added tokens are looked for after the normaliser, which gives them a metaspace too."""
    tok = edited(llama2(), lambda spec: [token.update(normalized=True) for token in spec["added_tokens"]])
    tok.add_tokens(["<left>x", "a the", AddedToken("<tool_call>", normalized=False)])
    return tok


@stand_in
def mistral():
    tok = character_bpe()
    tok.normalizer = None
    tok.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tok.add_tokens([AddedToken("<tool_call>", normalized=False), "<left>"])
    return tok


@stand_in
def gemma():
    tok = character_bpe()
    tok.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    tok.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    tok.add_tokens(
        [AddedToken(text, normalized=False) for text in ("\n", "\n\n", "\n\n\n", "▁▁", "<tool_call>")]
    )
    return tok


def with_metaspace(tok, scheme, split=True):
    tok.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=split)
    tok.decoder = decoders.Metaspace(prepend_scheme=scheme)
    return tok


@cache
def t5_charsmap():
    spec = json.loads((model_folder("t5") / "tokenizer.json").read_bytes())
    return base64.b64decode(spec["normalizer"]["precompiled_charsmap"])


@stand_in
def nllb():
    tok = with_metaspace(character_bpe(byte_fallback=False), "always")
    steps = [normalizers.Precompiled(t5_charsmap()), normalizers.Replace(Regex(" {2,}"), " ")]
    tok.normalizer = normalizers.Sequence(steps)
    tok.add_tokens(["<left>", "ﬁx", AddedToken("<right>", rstrip=True)])
    return tok


@stand_in
def unfused():
    tok = with_metaspace(character_bpe(byte_fallback=False, fuse_unk=False), "never", split=False)
    tok.normalizer = normalizers.Strip()
    return tok


def unigram(byte_fallback):
    """Scores of a few sizes, so that there are many ties."""
    names = sorted(character_bpe(byte_fallback=byte_fallback).get_vocab().items(), key=lambda item: item[1])
    scored = [(name, -(1 + id_ % 7) / 3) for name, id_ in names]
    tok = tokenizers.Tokenizer(models.Unigram(scored, 0, byte_fallback))
    tok.add_special_tokens(SPECIAL)
    return tok


@stand_in
def newer_t5():
    """As transformers converts a SentencePiece model today."""
    tok = with_metaspace(unigram(False), "first")
    steps = [normalizers.Strip(False, True), normalizers.Replace(Regex(" {2,}"), "▁")]
    tok.normalizer = normalizers.Sequence([normalizers.Precompiled(t5_charsmap()), *steps])
    return tok


@stand_in
def unigram_with_bytes():
    tok = unigram(True)
    tok.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    )
    tok.add_tokens(["\t", "  ", AddedToken("<tool_call>", normalized=False)])
    return tok


@stand_in
def odd_bert():
    tok = tokenizers.Tokenizer(models.WordPiece(unk_token="[UNK]", max_input_chars_per_word=12))
    tok.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=False, strip_accents=True, lowercase=False
    )
    tok.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    trainer = trainers.WordPieceTrainer(vocab_size=400, special_tokens=["[UNK]", "the"], show_progress=False)
    tok.train_from_iterator(TRAINING_TEXT, trainer)
    tok.decoder = decoders.WordPiece(cleanup=False)
    tok.add_tokens(["<é>", "猫 a", AddedToken("<tool_call>", normalized=False)])
    return tok
