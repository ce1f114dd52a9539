"""Each library's fastest calls. A contender imports its library when it is made, before any clock starts."""

import json
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

_PRINTED = bytes(byte for byte in range(33, 256) if chr(byte).isprintable())
_STOOD_IN_FOR = dict(enumerate(sorted(set(range(256)) - set(_PRINTED)), start=256))


def unspell(token: str) -> bytes:
    """The bytes of a token as tokenizer.json spells it."""
    return token.translate(_STOOD_IN_FOR).encode("latin-1")


def merges_in(spec: str) -> list[list[bytes]]:
    return [[unspell(part) for part in pair] for pair in json.loads(spec)["model"]["merges"]]


class Contender:
    """`load`, `encode_batch`, `train` and what `encoder` and `decoder` return are timed; the rest is not."""

    module: str
    decodes_arrays = False

    def __init__(self, threads: int) -> None:
        self.library = import_module(self.module)
        self.threads = threads

    def load(self, path: str) -> Any:
        raise NotImplementedError

    def encode_batch(self, tok: Any, texts: list[str]) -> Any:
        raise NotImplementedError

    def flat_ids(self, batch: Any) -> Any:
        return np.fromiter(chain.from_iterable(map(self.ids, batch)), np.uint32)

    def encoder(self, tok: Any) -> Any:
        return tok.encode

    def ids(self, encoded: Any) -> Any:
        return getattr(encoded, "ids", encoded)

    def decoder(self, tok: Any) -> Any:
        return tok.decode

    def train(self, texts: Iterable[str], merge_count: int) -> Any:
        raise NotImplementedError

    def merges(self, trained: Any) -> Any:
        raise NotImplementedError


class Flakemill(Contender):
    module = "flakemill"
    decodes_arrays = True

    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        self.reader, self.trainable = self.library.Tokenizer, self.library.BPETokenizer  # loaded on first use

    def load(self, path: str) -> Any:
        return self.reader(path)

    def encode_batch(self, tok: Any, texts: list[str]) -> Any:
        return tok.encode_batch(texts, add_special_tokens=False, allow_special=True, threads=self.threads)

    def flat_ids(self, batch: Any) -> Any:
        return batch.ids

    def train(self, texts: Iterable[str], merge_count: int) -> Any:
        tok = self.trainable()
        tok.train([texts], vocab_size=tok.vocab_size + merge_count, threads=self.threads)
        return tok

    def merges(self, trained: Any) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            trained.save(path := Path(folder, "tokenizer.json"))
            return merges_in(path.read_text(encoding="utf-8"))


class Gigatoken(Contender):
    module = "gigatoken"
    decodes_arrays = True

    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        self.awkward = import_module("awkward")  # which its first batch would otherwise import

    def load(self, path: str) -> Any:
        return self.library.Tokenizer.from_json(Path(path).read_bytes())

    def encode_batch(self, tok: Any, texts: list[str]) -> Any:
        return tok.encode_batch(texts, parallel=self.threads > 1)

    def flat_ids(self, batch: Any) -> Any:
        return self.awkward.ravel(batch).to_numpy()

    def decoder(self, tok: Any) -> Any:
        to_bytes = tok.decode
        return lambda ids: to_bytes(ids).decode()

    def train(self, texts: Iterable[str], merge_count: int) -> Any:
        # It trains on one buffer, so making that is part of its work.
        between = b"<|endoftext|>"
        corpus = between.join(map(str.encode, texts))
        return self.library.train_bpe(corpus, 256 + merge_count, [], separator=between)

    def merges(self, trained: Any) -> Any:
        return trained[1]


class Tokenizers(Contender):
    """Hugging Face's library: 1.0 encodes, and 0.23, the last with a trainer, trains."""

    module = "tokenizers"

    def load(self, path: str) -> Any:
        return self.library.Tokenizer.from_file(path).compile()

    def encode_batch(self, tok: Any, texts: list[str]) -> Any:
        return tok.encode_batch(texts, add_special_tokens=False)

    def train(self, texts: Iterable[str], merge_count: int) -> Any:
        byte_level = self.library.pre_tokenizers.ByteLevel
        tok = self.library.Tokenizer(self.library.models.BPE())
        tok.pre_tokenizer = byte_level(add_prefix_space=False)
        settings = {"initial_alphabet": byte_level.alphabet(), "show_progress": False}
        tok.train_from_iterator(
            texts, self.library.trainers.BpeTrainer(vocab_size=256 + merge_count, **settings)
        )
        return tok

    def merges(self, trained: Any) -> Any:
        return merges_in(trained.to_str())


class Fastokens(Contender):
    module = "fastokens"

    def load(self, path: str) -> Any:
        return self.library.Tokenizer.from_file(path)

    def encode_batch(self, tok: Any, texts: list[str]) -> Any:
        return tok.encode_batch_flat(texts)

    def flat_ids(self, batch: Any) -> Any:
        return np.frombuffer(batch[0], np.uint32)

    def encoder(self, tok: Any) -> Any:
        return tok.encode_ordinary


class Tokie(Contender):
    module = "tokie"

    def load(self, path: str) -> Any:
        return self.library.Tokenizer.from_json(path)

    def encode_batch(self, tok: Any, texts: list[str]) -> Any:
        return tok.encode_batch_flat(texts, add_special_tokens=False)

    def flat_ids(self, batch: Any) -> Any:
        return batch[0]


class Sentencepiece(Contender):
    module = "sentencepiece"

    def load(self, path: str) -> Any:
        return self.library.SentencePieceProcessor(path)

    def encode_batch(self, tok: Any, texts: list[str]) -> Any:
        return tok.encode(texts, num_threads=self.threads)


class Tiktoken(Contender):
    # GPT-2's split, in the form that this library matches fastest.
    PATTERN = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s"

    module = "tiktoken"

    def load(self, path: str) -> Any:
        vocabulary = json.loads(Path(path).read_bytes())["model"]["vocab"]
        special = {"<|endoftext|>": vocabulary.pop("<|endoftext|>")}
        ranks = dict(zip(map(unspell, vocabulary), vocabulary.values(), strict=True))
        return self.library.Encoding(
            "gpt2", pat_str=self.PATTERN, mergeable_ranks=ranks, special_tokens=special
        )

    def encode_batch(self, tok: Any, texts: list[str]) -> Any:
        # Its own batch call pays for a future per text, and on sentences threads only queue for the GIL.
        def encode(part: list[str]) -> list[list[int]]:
            return list(map(tok.encode_ordinary, part))

        if self.threads == 1 or max(map(len, texts[:100])) < 1000:
            return encode(texts)
        with ThreadPoolExecutor(self.threads) as pool:
            parts = (texts[start : start + 32] for start in range(0, len(texts), 32))
            return list(chain.from_iterable(pool.map(encode, parts)))

    def encoder(self, tok: Any) -> Any:
        return tok.encode_ordinary


LIBRARIES = {kind.module: kind for kind in Contender.__subclasses__()}
