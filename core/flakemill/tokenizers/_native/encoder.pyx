# cython: boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False, binding=False
"""From texts to ids, for every model. docs/contributing/tokenizer-internals.md explains the design."""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.ref cimport Py_INCREF, PyObject
from cpython.unicode cimport PyUnicode_Check, PyUnicode_DATA, PyUnicode_GET_LENGTH
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memchr, memcmp, memcpy, memmove, memset

from flakemill._native.characters cimport vectors_in_use
from flakemill.tokenizers._native.decoder cimport Decoder
from flakemill._native.intrinsics cimport (
    acquire, claim, fetch_add, items_of, load64, lowest_bit, map_table, prefer_huge_pages,
    prefetch, raise_pending, release, store32, unlikely, unmap_table
)
from flakemill.tokenizers._native.merges cimport (
    GROUP, ID_BITS, NO_ID, SHORT_WORD, Alarm, Merges, MergeTable, ShortWord, merge_group, merge_long,
    should_stop
)
from flakemill.tokenizers._native.normalizer cimport Normalizer, Rules, Spacing, mark_spaces, normalize
from flakemill.tokenizers._native.pieces cimport (
    Pieces, PieceTable, encode_pieces, longest_token, word_pieces_of_group
)
from flakemill.tokenizers._native.split cimport (
    Words, cut_after as pattern_cuts, free_words, pattern_named, read_block, split_text
)
from flakemill.tokenizers._native.utf8 cimport Text, between, close_text, copy_over, free_text, make_room
from flakemill._native.texts cimport (
    BLOCK_UNITS, NO_MEMORY, OK, STOPPED, TEXT_END, Block, Piece, TextBatch, form_of, max_bytes_of, refuse_text
)

import reprlib

import numpy as np

from flakemill.errors import InvalidTypeError, OutOfRangeError
from flakemill.tokenizers._native.splice import splice
from flakemill._native.texts import read_batches
from flakemill._native.threads import run_threads


cdef extern from "Python.h":
    ctypedef struct PyVarObject
    void Py_SET_SIZE(PyVarObject* sized, Py_ssize_t size)


include "cache.pxi"
include "whole_words.pxi"
include "lookup.pxi"
include "watch.pxi"
include "stages.pxi"
include "batch.pxi"


@cython.final
@cython.internal
cdef class Scratch:
    """Buffers that short calls reuse."""

    cdef Worker worker

    def __dealloc__(self):
        free_worker(&self.worker)


@cython.final
cdef class Encoder:
    """Encodes and decodes with one vocabulary. Any number of threads may share it.

    `tokens` gives each id's bytes. `model` is a `Merges` or a `Pieces`, or for byte-level BPE just the (left,
    right, result) ids of each merge by rank, and then no text yields a `special` id. `added` maps byte
    strings to ids that take their place before any other stage. A text is watched if it holds one of the byte
    strings `watch`, or after the `normalizer` one of `watch_normal`. `cut_after` is for `read_batches`.
    """

    cdef Model model
    cdef Model[2] after_normalizing  # for the rest of a text, and for its start
    cdef Watch watch, added_watch, normal_watch
    cdef list owners  # of what those point to
    cdef bytes cut_after
    cdef Decoder decoder
    cdef Cache cache
    cdef Scratch scratch  # None while a call has it
    cdef list numbers  # each id as a Python int, once it has been needed

    def __cinit__(
        self, tokens, model, *, pattern="gpt2", special=(), bint prefix_space=False, bint ignore_merges=False,
        dict added=None, Normalizer normalizer=None, spacing=None, watch=(), watch_normal=(), cut_after=None
    ):
        tokens, special = list(tokens), frozenset(special)
        if isinstance(model, Pieces):
            self.model.pieces = &(<Pieces>model).table
        else:
            model = model if isinstance(model, Merges) else Merges(tokens, model, special)
            self.model.merges = &(<Merges>model).table
        self.decoder = Decoder(tokens, special)
        self.owners = [model, normalizer, build_watch(&self.watch, watch)]
        self.owners.append(build_watch(&self.normal_watch, watch_normal))
        self.cache = Cache(MIN_BITS)
        self.numbers = [None] * len(tokens)
        self.model.watch, self.model.normal_watch = &self.watch, &self.normal_watch
        self.model.pattern = pattern_named(pattern)
        self.model.prefix_space = prefix_space
        self.model.wide = len(tokens) > 1 << 16
        self.cut_after = pattern_cuts(self.model.pattern) if cut_after is None else cut_after
        if spacing is not None:
            self.model.marks_spaces = True
            self.model.spacing = {name: bool(on) for name, on in spacing._asdict().items()}
        if ignore_merges:
            index_whole_words(&self.model.whole, self.decoder)
        for at_start in range(2):
            self.after_normalizing[at_start] = past_normalizer(self.model, at_start)
        if normalizer is not None:
            self.model.normalizer = &normalizer.rules
        if added:
            self.index_added(added)

    def __dealloc__(self):
        free(self.model.whole.entries)

    cdef int index_added(self, dict added) except -1:
        spellings = [b""] * len(self.numbers)
        for spelling, id in added.items():
            spellings[id] = spelling
        cdef Pieces trie = Pieces(spellings)
        self.owners += [trie, build_watch(&self.added_watch, added)]
        self.model.added, self.model.added_watch = &trie.table, &self.added_watch
        return 0

    def encode(self, text):
        if not PyUnicode_Check(text):
            raise InvalidTypeError(f"text is {reprlib.repr(text)} ({type(text).__name__}), not a str")
        return self.encode_one(&self.model, text, False)

    def encode_normal(self, text, bint at_start):
        """As `encode`, for a part of a text that has no added token and has been normalised."""
        return self.encode_one(&self.after_normalizing[at_start], str.__str__(text), False)

    def encode_ordinary(self, text):
        """As `encode`, but None for a text that is watched, or that is not exactly a str."""
        return self.encode_one(&self.model, text, True) if type(text) is str else None

    cdef list encode_one(self, const Model* model, text, bint watching):
        cdef int form = form_of(text)
        if PyUnicode_GET_LENGTH(text) > BLOCK_UNITS:
            return self.encode_long(model, text, watching)

        # So short that releasing the GIL would cost more than it gives.
        cdef Piece piece = Piece(PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text), form, True, True)
        cdef Block block = Block(&piece, 1, 0, 1, max_bytes_of(&piece))
        cdef uint64_t status = OK
        cdef uint8_t watched = False
        cdef int64_t end = 0
        if is_full(&self.cache.table):
            self.cache = self.cache.fit_for(0)
        cdef Scratch scratch = self.scratch if self.scratch is not None else Scratch()
        self.scratch = None
        scratch.worker.model = model
        scratch.worker.cache = &self.cache.table
        scratch.worker.alarm = Alarm(&status, 0, False, False)
        if encode_block(&scratch.worker, &block, &NO_FRAME, &end, &watched if watching else NULL) < 0:
            refuse_text(text, "text")
            raise MemoryError
        ids = None if watched else self.as_list(scratch.worker.ids, end)
        self.scratch = scratch
        return ids

    cdef list encode_long(self, const Model* model, text, bint watching):
        cdef Output output = self.new_output()
        watched = np.zeros(1, np.uint8)
        try:
            for batch in read_batches((text,), cut_after=self.cut_after):
                self.encode_into(model, output, batch, NO_FRAME, 1, watched if watching else None)
        except ValueError:
            refuse_text(text, "text")
            raise
        return None if watched[0] else self.as_list(output.data, output.count)

    cdef list as_list(self, const void* ids, size_t count):
        cdef list found = PyList_New(count)
        cdef size_t i, id
        for i in range(count):
            id = (<const uint32_t*>ids)[i] if self.model.wide else (<const uint16_t*>ids)[i]
            number = self.numbers[id]
            if number is None:
                number = self.numbers[id] = <object>id
            Py_INCREF(number)
            PyList_SET_ITEM(found, i, number)
            if i & 0xFFFFF == 0xFFFFF:
                Py_SET_SIZE(<PyVarObject*>found, i + 1)  # so that Ctrl-C has only this much to free
                PyErr_CheckSignals()
                Py_SET_SIZE(<PyVarObject*>found, count)
        return found

    def encode_batch(self, texts, Py_ssize_t threads, *, before=(), after=(), careful=None):
        """Return all texts' ids in one array, and the offsets of each text's start and of the end.

        `careful` is called with each text that is watched or not exactly a str. It returns all of that
        text's ids, or None to keep the usual ones.
        """
        around = self.as_array([*before, *after], np.uint32)
        cdef Frame frame = Frame(<uint32_t*>items_of(around), len(before), len(after), <PyObject*>around)
        cdef Output output = self.new_output()
        cdef TextBatch batch
        dtype = np.uint32 if self.model.wide else np.uint16
        offsets, redone, first = [np.zeros(1, np.int64)], {}, 0
        for batch in read_batches(texts, cut_after=self.cut_after):
            watched = None if careful is None else np.zeros(batch.count, np.uint8)
            offsets.append(self.encode_into(&self.model, output, batch, frame, threads, watched))
            if careful is not None:
                watched[list(batch.subclassed)] = True
                for index, text in batch.select(watched.tobytes()):
                    if (ids := careful(text)) is not None:
                        redone[first + index] = self.as_array(ids, dtype)
            first += batch.count
            batch = None  # frees its texts before the next are read
        if not output.resize(output.count):
            raise MemoryError
        return splice(np.frombuffer(output, dtype), np.concatenate(offsets), redone)

    cdef object as_array(self, ids, dtype):
        if len(ids) and not 0 <= min(ids) <= max(ids) < len(self.numbers):
            raise OutOfRangeError(f"the ids {reprlib.repr(ids)} are not all in the vocabulary")
        return np.array(ids, dtype)

    cdef Output new_output(self):
        cdef Output output = Output()
        output.width = 4 if self.model.wide else 2
        return output

    cdef object encode_into(
        self, const Model* model, Output output, TextBatch batch, Frame frame, Py_ssize_t threads, watched
    ):
        """Append the batch's ids to `output`, and return where each text ends there."""
        ends = np.empty(batch.count, np.int64)
        cdef size_t room = (frame.before + frame.after) * batch.count, i
        cdef Job job = Job(batch)
        for i in range(job.block_count):
            room += batch.blocks[i].max_bytes
        if not output.resize(output.count + room):
            raise MemoryError
        job.model, job.frame, job.output, job.ends = model, frame, output, <int64_t*>items_of(ends)
        job.owners = self, ends, watched, <object>frame.owner
        if watched is not None:
            job.watched = <uint8_t*>items_of(watched)
        while job.taken < job.block_count:
            job.cache = self.cache = self.cache.fit_for(batch.size)
            worth_starting = <Py_ssize_t>(job.block_count - job.taken) // BLOCKS_PER_THREAD
            run_threads(job.work, min(threads, worth_starting), job.stop)
            job.join_ready()
            if job.status != OK:
                batch.fail(job.status)
        return ends

    def decode(self, ids, bint skip_special=False):
        """Bytes that are not UTF-8, as where the ids end inside a character, become U+FFFD."""
        return self.decoder.decode(ids, skip_special, True)

    def decode_bytes(self, ids, bint skip_special=False):
        return self.decoder.decode(ids, skip_special, False)


@cython.binding(True)
def encode(self, text, *, add_special_tokens=True, allow_special=None):
    # BaseTokenizer.encode, compiled: on a sentence, a Python frame would be a third of the time.
    ids = self._encode_ordinary(text)
    if ids is None or self._framed:
        return self._finish_encoding(text, ids, add_special_tokens, allow_special)
    return ids
