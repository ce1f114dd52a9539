# cython: boundscheck=False, cdivision=True, auto_pickle=False, binding=False
"""The loops of curation. They are one module because each further one adds seconds to a first build.

tests/support/plain_curation does the same in plain Python, and tests hold the two equal.
"""

cimport cython
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.math cimport NAN
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memchr, memcmp, memcpy, memset, strchr, strlen, strspn, strstr

from flakemill._native.characters cimport LETTER, NUMBER, WHITE, class_of, vectors_in_use
from flakemill._native.intrinsics cimport (
    claim, fetch_add, items_of, load32, load64, lowest_bit, prefer_huge_pages, prefetch, release, store32,
    unlikely,
)
from flakemill._native.texts cimport (
    BAD_TEXT, NO_MEMORY, OK, Block, Piece, TextBatch, max_bytes_of, write_block
)

import os

import numpy as np

from flakemill._native import unicode as unicode_tables
from flakemill._native.threads import run_threads
from flakemill.curation._native import hints, tables
from flakemill.errors import InvalidValueError

include "kernel.pxi"
include "hashes.pxi"
include "words.pxi"
include "layout.pxi"
include "repetition.pxi"
include "c4.pxi"
include "quality.pxi"
include "details.pxi"
include "emails.pxi"
include "ip_addresses.pxi"
include "phones.pxi"
include "payments.pxi"
include "personal.pxi"
include "formulas.pxi"
include "minhash.pxi"
include "overlap.pxi"
