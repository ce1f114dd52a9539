"""Tokenizers: the public classes, over a compiled core."""

from flakemill.tokenizers.base import BaseTokenizer
from flakemill.tokenizers.bpe import BPETokenizer
from flakemill.tokenizers.simple import SimpleTokenizer
from flakemill.tokenizers.tokenizer import Tokenizer

HAS_C_BACKEND = True  # flakemill cannot be installed without it

__all__ = ["HAS_C_BACKEND", "BPETokenizer", "BaseTokenizer", "SimpleTokenizer", "Tokenizer"]
