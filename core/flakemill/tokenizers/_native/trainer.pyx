# cython: cdivision=True, auto_pickle=False
"""Trains byte-level BPE: threads count the distinct words, and learner.pyx learns from the counts."""

cimport cython
from libc.stdint cimport UINT32_MAX, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcmp, memcpy, memset

from flakemill._native.intrinsics cimport (
    acquire, fetch_add, interrupted, load64, map_table, prefetch, raise_pending, release, unmap_table
)
from flakemill.tokenizers._native.learner cimport Learner, reserve
from flakemill.tokenizers._native.split cimport Words, cut_after, free_words, pattern_named, split_block
from flakemill._native.texts cimport NO_MEMORY, OK, STOPPED, TEXT_END, TextBatch

from functools import partial

from flakemill.errors import InvalidValueError
from flakemill._native.texts import read_batches
from flakemill._native.threads import run_threads

include "word_counts.pxi"

cdef enum:
    BATCH_UNITS = 1 << 23  # how much of a stream is held at a time
    BLOCKS_PER_THREAD = 8  # with fewer, starting a thread costs more than it saves


@cython.final
cdef class Counter:
    """One thread's counts."""

    cdef Table table
    cdef Words words

    def __cinit__(self, uint64_t number):
        self.table.seed = number * MIX_HIGH

    def __dealloc__(self):
        free_table(&self.table)
        free_words(&self.words)

    cdef int absorb(self, Counter other) except -1:
        cdef int status
        with nogil:
            status = pour(&other.table, &self.table)
        free_table(&other.table)
        raise_pending()
        if status != OK:
            raise MemoryError
        return 0

    cdef Learner into_learner(self):
        # Weights have 32 bits, so a word with a higher count goes in several times.
        cdef uint8_t[KEY_BYTES] scratch
        cdef const Slot* slot
        cdef const uint8_t* word
        cdef uint64_t length = 0, left, weight
        cdef size_t i, size = 0
        with nogil:
            for i in range(slot_count(&self.table)):
                if i % POLL_SLOTS == 0 and must_stop(&self.table):
                    break
                slot = &self.table.slots[i]
                if slot.low:
                    spell(&self.table, slot, scratch, &length)
                    size += length * ((slot.count - 1) // UINT32_MAX + 1)
        raise_pending()
        cdef Learner learner = Learner(size)
        with nogil:
            for i in range(slot_count(&self.table)):
                slot = &self.table.slots[i]
                left = slot.count
                while left:
                    word = spell(&self.table, slot, scratch, &length)
                    weight = min(left, <uint64_t>UINT32_MAX)
                    learner.add_word(word, length, weight)
                    left -= weight
        free_table(&self.table)
        return learner


def _stop(list counters not None):
    cdef Counter counter
    for counter in counters:
        release(&counter.table.stopping, 1)


@cython.final
cdef class Trainer:
    """Call `feed` any number of times, and then `merges` once. It serves one caller at a time."""

    cdef int pattern
    cdef Py_ssize_t threads, units_read
    cdef uint64_t next_block
    cdef list counters

    def __cinit__(self, str pattern not None, Py_ssize_t threads):
        self.pattern = pattern_named(pattern)
        self.threads = max(threads, 1)
        self.counters = [Counter(0)]

    def feed(self, texts, progress=None):
        """Count the words of strings, iterables of strings and columns, reading them once."""
        cdef TextBatch batch
        counters = self.take_counters()
        size = BATCH_UNITS * min(self.threads, 8)
        for batch in read_batches(texts, nested=True, size=size, cut_after=cut_after(self.pattern)):
            threads = min(self.threads, batch.block_count // BLOCKS_PER_THREAD + 1)
            counters += [Counter(number) for number in range(len(counters), threads)]
            self.next_block = 0
            run_threads(partial(self._count, batch, counters), threads, partial(_stop, counters))
            self.units_read += batch.size
            if progress is not None:
                progress(self.units_read)
        self.counters = counters

    def _count(self, TextBatch batch not None, list counters not None, Py_ssize_t thread):
        cdef Counter counter = counters[thread]
        cdef Py_ssize_t block
        cdef int status = OK
        with nogil:
            while status == OK:
                block = fetch_add(&self.next_block, 1)
                if block >= batch.block_count:
                    break
                status = split_block(&batch.blocks[block], self.pattern, &counter.words)
                if status == OK:
                    status = count_words(&counter.table, &counter.words)
        raise_pending()
        if status != OK and status != STOPPED:
            batch.fail(status)

    def merges(self, limit, min_freq=1, reserved=(), progress=None):
        """The first `limit` merges as pairs of bytes, leaving out any that would spell a reserved token."""
        counters = self.take_counters()
        cdef Counter total = counters.pop()
        for counter in counters:
            total.absorb(counter)
        return total.into_learner().learn(min(limit, 2**31), min(min_freq, 2**63), reserved, progress)

    cdef list take_counters(self):
        counters, self.counters = self.counters, None
        if counters is None:
            raise InvalidValueError("this trainer is in use, has failed or has finished; make a new one")
        return counters
