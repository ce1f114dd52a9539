# Part of kernels.pyx: threads take a batch's texts in turn, and give each to a kernel whole, as UTF-8.

cdef enum:
    PADDING = 128  # zero bytes on both sides of a text, so that loops can look past its ends
    MAX_BYTES = 1 << 30  # positions in a text take 32 bits
    BLOCKS_PER_THREAD = 4  # fewer do not pay for starting one
    TOO_LONG = 100  # a status beside those of texts.pxd

cdef enum Use:
    TEXT, REWRITTEN, LETTERS, STARTS, EDGES, LINES, KEYS, PLACES, FIRSTS, COUNTS, SLOTS, USES


# One thread's memory, which grows to fit the longest text.
cdef struct Scratch:
    void* memory[<int>USES]
    size_t sizes[<int>USES]


cdef struct Text:
    uint8_t* data
    size_t size


cdef void* room(Scratch* scratch, Use use, size_t size) noexcept nogil:
    """At least `size` bytes, or NULL. They are zero when they are new."""
    if size >= scratch.sizes[<int>use]:
        size += size // 4 + 1
        free(scratch.memory[<int>use])
        scratch.memory[<int>use] = calloc(size, 1)
        scratch.sizes[<int>use] = size if scratch.memory[<int>use] else 0
    return scratch.memory[<int>use]


cdef uint8_t* padded_room(Scratch* scratch, Use use, size_t size) noexcept nogil:
    cdef uint8_t* memory = <uint8_t*>room(scratch, use, size + 2 * PADDING)
    return memory + PADDING if memory else NULL


cdef inline Text ended(uint8_t* data, size_t size) noexcept nogil:
    memset(data + size, 0, PADDING)
    return Text(data, size)


cdef void* zeroed(size_t count, size_t size) except NULL:
    cdef void* memory = calloc(count + 1, size)
    if memory == NULL:
        raise MemoryError
    prefer_huge_pages(memory, count * size)
    return memory


MAX_TEXT_BYTES = MAX_BYTES


cdef class Kernel:
    """Fills a row of an array for each text, and may rewrite the text."""

    cdef TextBatch batch
    cdef object row_type, array
    cdef char* rows
    cdef size_t row_size
    cdef Text* rewritten  # by text; `data` is NULL where nothing changed
    cdef size_t count
    cdef uint64_t taken, status

    def __dealloc__(self):
        self.forget()

    cdef void forget(self) noexcept:
        cdef size_t index
        for index in range(self.count):
            free(self.rewritten[index].data)
        free(self.rewritten)
        self.rewritten, self.count = NULL, 0

    cdef int process(self, Scratch* scratch, Text text, void* row, Text* rewritten) noexcept nogil:
        return OK

    def run(self, TextBatch batch not None, int threads):
        self.array, self.row_size = np.zeros(batch.count, self.row_type), np.dtype(self.row_type).itemsize
        self.forget()
        self.rewritten = <Text*>zeroed(batch.count, sizeof(Text))
        self.batch, self.count, self.rows = batch, batch.count, <char*>items_of(self.array)
        self.taken = self.status = 0
        run_threads(self.work, max(1, min(threads, batch.block_count // BLOCKS_PER_THREAD)), self.stop)
        if self.status == TOO_LONG:
            raise InvalidValueError(f"A text has over {MAX_TEXT_BYTES:,} bytes. Cut it into several texts.")
        if self.status != OK:
            batch.fail(self.status)
        return self.array

    def changes(self, rows):
        """The new text of each of these rows of the last batch that has one."""
        cdef size_t index
        found = {}
        for index in rows:
            if index < self.count and self.rewritten[index].data:
                found[index] = PyUnicode_DecodeUTF8(
                    <char*>self.rewritten[index].data, self.rewritten[index].size, NULL
                )
        return found

    def stop(self):
        release(&self.taken, self.batch.block_count)

    def work(self, _):
        cdef Scratch scratch
        cdef size_t block
        cdef int use, status = OK
        memset(&scratch, 0, sizeof(Scratch))
        with nogil:
            while status == OK:
                block = fetch_add(&self.taken, 1)
                if block >= <size_t>self.batch.block_count:
                    break
                status = self.process_block(&scratch, self.batch.blocks + block)
            claim(&self.status, status)
            for use in range(<int>USES):
                free(scratch.memory[use])

    cdef int process_block(self, Scratch* scratch, const Block* block) noexcept nogil:
        """The texts that start in this block, wherever they end."""
        cdef Py_ssize_t i, index = block.first_text
        cdef Text text
        cdef int status
        for i in range(block.piece_count):
            if block.pieces[i].first:
                status = read_text(scratch, block.pieces + i, &text) or self.process(
                    scratch, text, self.rows + index * self.row_size, self.rewritten + index
                )
                if status != OK:
                    return status
            index += block.pieces[i].last
        return OK


cdef int read_text(Scratch* scratch, const Piece* first, Text* text) noexcept nogil:
    cdef Block whole
    whole.pieces, whole.piece_count, whole.max_bytes = first, 1, max_bytes_of(first)
    while not first[whole.piece_count - 1].last:
        whole.max_bytes += max_bytes_of(first + whole.piece_count)
        whole.piece_count += 1
    cdef uint8_t* data = padded_room(scratch, TEXT, whole.max_bytes)
    if data == NULL:
        return NO_MEMORY
    cdef Py_ssize_t size = write_block(&whole, False, data) - 1  # without the mark at its end
    if not 0 <= size <= MAX_BYTES:
        return BAD_TEXT if size < 0 else TOO_LONG
    text[0] = ended(data, size)
    return OK


cdef int keep_copy(Text text, Text* copy) noexcept nogil:
    copy[0] = Text(<uint8_t*>malloc(text.size + 1), text.size)
    if copy.data == NULL:
        return NO_MEMORY
    memcpy(copy.data, text.data, text.size)
    return OK
