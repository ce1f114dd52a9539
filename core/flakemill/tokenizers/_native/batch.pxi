# Part of encoder.pyx: threads take a batch's blocks in turn, and their ids join the output in order.

cdef enum:
    BLOCKS_PER_THREAD = 8  # fewer do not pay for starting one


@cython.final
@cython.internal
cdef class Output:
    """The ids so far. It ends as the memory of a NumPy array."""

    cdef char* data
    cdef size_t count, capacity, width

    def __dealloc__(self):
        free(self.data)

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.data, self.count * self.width, False, flags)

    cdef bint resize(self, size_t capacity) noexcept nogil:
        """Pages that are never written take no memory, so room for a bad case costs nothing."""
        cdef char* data = <char*>realloc(self.data, capacity * self.width + 1)
        if data != NULL:
            self.data, self.capacity = data, capacity
            prefer_huge_pages(data, capacity * self.width)
        return data != NULL


# A block's ids, waiting for those of the blocks before it.
cdef struct Parked:
    uint64_t ready
    void* ids
    size_t count


@cython.final
@cython.internal
cdef class Job:
    cdef const Model* model
    cdef Frame frame
    cdef TextBatch batch
    cdef Cache cache
    cdef Output output
    cdef int64_t* ends  # by text
    cdef uint8_t* watched  # by text, or NULL
    cdef Parked* parked  # by block
    cdef object owners  # of what those point to: after Ctrl-C a thread may briefly outlive the call
    cdef size_t block_count
    cdef uint64_t status, taken, joined, joining

    def __cinit__(self, TextBatch batch not None):
        self.parked = <Parked*>calloc(batch.block_count + 1, sizeof(Parked))
        if self.parked == NULL:
            raise MemoryError
        self.batch = batch
        self.block_count = batch.block_count

    def __dealloc__(self):
        cdef size_t i
        for i in range(self.joined, self.block_count):
            free(self.parked[i].ids)
        free(self.parked)

    def stop(self):
        claim(&self.status, STOPPED)

    def work(self, int index):
        """Encode blocks until none is left, the cache is full or something fails."""
        cdef Worker worker
        memset(&worker, 0, sizeof(Worker))
        worker.model = self.model
        worker.cache = &self.cache.table
        worker.alarm = Alarm(&self.status, 0, index == 0, False)
        with nogil:
            while not should_stop(&worker.alarm) and self.encode_next(&worker):
                if claim(&self.joining, 1):
                    self.join_ready()
                    release(&self.joining, 0)
                if is_full(worker.cache):
                    break
            free_worker(&worker)
        raise_pending()

    cdef bint encode_next(self, Worker* worker) noexcept nogil:
        cdef size_t index = fetch_add(&self.taken, 1)
        if index >= self.block_count:
            return False
        cdef const Block* block = self.batch.blocks + index
        cdef Parked* parked = self.parked + index
        cdef uint8_t* watched = self.watched + block.first_text if self.watched != NULL else NULL
        cdef int64_t* ends = self.ends + block.first_text
        cdef Py_ssize_t count = encode_block(worker, block, &self.frame, ends, watched)
        if count < 0:
            return False
        parked.ids = malloc(count * self.output.width + 1)
        if parked.ids == NULL:
            claim(&self.status, NO_MEMORY)
            return False
        memcpy(parked.ids, worker.ids, count * self.output.width)
        parked.count = count
        release(&parked.ready, True)
        return True

    cdef void join_ready(self) noexcept nogil:
        """Move ids to the output, up to the first block that is not done. One thread does so at a time."""
        cdef size_t width = self.output.width, needed
        cdef const Block* block
        cdef Parked* parked = self.parked + self.joined
        cdef Py_ssize_t text
        while acquire(&parked.ready):
            needed = self.output.count + parked.count  # a normaliser can make text longer
            if needed > self.output.capacity and not self.output.resize(2 * needed):
                claim(&self.status, NO_MEMORY)
                return
            block = self.batch.blocks + self.joined
            for text in range(block.first_text, block.first_text + block.text_ends):
                self.ends[text] += self.output.count
            memcpy(self.output.data + self.output.count * width, parked.ids, parked.count * width)
            free(parked.ids)
            self.output.count += parked.count
            self.joined += 1
            parked += 1
