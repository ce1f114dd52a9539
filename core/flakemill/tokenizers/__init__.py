"""Tokenizers: the public classes, over a compiled core or its plain reference."""

from flakemill.tokenizers.base import BaseTokenizer
from flakemill.tokenizers.bpe import BPETokenizer
from flakemill.tokenizers.engines.backend import HAS_C_BACKEND
from flakemill.tokenizers.simple import SimpleTokenizer
from flakemill.tokenizers.tokenizer import Tokenizer

__all__ = ["HAS_C_BACKEND", "BPETokenizer", "BaseTokenizer", "SimpleTokenizer", "Tokenizer"]
