# cython: boundscheck=False, cdivision=True, auto_pickle=False, binding=False
"""A page's main text: parse it, outline it, choose its paragraphs, and write them."""

cimport cython
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcmp, memcpy, memset, strlen

from flakemill._native.intrinsics cimport claim, fetch_add, items_of, prefer_huge_pages, release
from flakemill._native.texts cimport (
    BAD_TEXT, NO_MEMORY, OK, Block, Piece, TextBatch, max_bytes_of, write_block
)

import numpy as np

from flakemill._native.threads import run_threads
from flakemill.curation._native import page_hints
from flakemill.errors import InvalidValueError

include "kernel.pxi"
include "page_traits.pxi"
include "page_parsing.pxi"
include "page_outline.pxi"
include "page_choice.pxi"
include "page_writing.pxi"


@cython.final
cdef class Extractor(Kernel):
    """A row is a uint8: the page's place in REASONS. The page is rewritten to its text."""

    def __init__(self, list addresses not None):
        """`addresses` are those of LEXBOR_FUNCTIONS."""
        self.row_type = "u1"
        load_lexbor(addresses)

    cdef int process(self, Scratch* scratch, Text html, void* row, Text* rewritten) noexcept nogil:
        cdef Parse parse
        cdef Outline outline
        cdef int status = parse_page(html, &parse)
        if status == OK and parse.verdict == KEPT:
            status = outline_page(scratch, &parse, &outline)
        if status == OK and parse.verdict == KEPT:
            choose_paragraphs(&outline)
            status = write_page(scratch, &outline, rewritten)
            parse.verdict = KEPT if rewritten.data else NO_TEXT
        (<uint8_t*>row)[0] = parse.verdict
        free_parse(&parse)
        return status
