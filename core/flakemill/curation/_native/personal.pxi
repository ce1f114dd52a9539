# Part of kernels.pyx: replaces personal details.
#
# The patterns read a copy of the text in which typeset spaces, dashes and digits are plain. Each search
# starts at an "@" or a number's first character, and reads a bounded stretch or one that no other search
# reads, so the time is linear.

cdef enum:
    EMAIL, IP, PHONE, CARD, IBAN, KIND_COUNT

cdef enum:
    INVISIBLE = 0xFF

KINDS = ("email", "ip", "phone", "card", "iban")
cdef const char* markers[KIND_COUNT]
markers[:] = [b"[EMAIL]", b"[IP]", b"[PHONE]", b"[CARD]", b"[IBAN]"]

cdef uint8_t* plain_form_of = <uint8_t*>zeroed(0x110000, 1)  # 0 for a character that stays
for typeset, form in hints.PLAIN_FORMS.items():
    plain_form_of[typeset] = ord(form) if form else INVISIBLE


cdef inline size_t plain_size(uint8_t form, size_t size) noexcept nogil:
    return size if form == 0 else <size_t>(form != INVISIBLE)


cdef Text plain_copy(Text text, uint8_t* out) noexcept nogil:
    cdef size_t at = 0, size = 0, before
    cdef uint8_t form
    while at < text.size:
        if at + 8 <= text.size and not load64(text.data + at) & 0x8080808080808080ULL:
            memcpy(out + size, text.data + at, 8)
            at, size = at + 8, size + 8
            continue
        before = at
        form = plain_form_of[next_point(text.data, &at)]
        store32(out + size, form if form else load32(text.data + before))
        size += plain_size(form, at - before)
    return ended(out, size)


cdef struct Rewrite:
    Text source, plain, out
    size_t copied  # how far in the source
    const uint8_t* passed  # the same place in the plain copy
    uint32_t* counts


cdef int begin(Scratch* scratch, Use use, Text text, uint32_t* counts, Rewrite* rewrite) noexcept nogil:
    cdef uint8_t* plain = padded_room(scratch, EDGES, text.size)
    cdef uint8_t* out = padded_room(scratch, use, 2 * text.size)
    if plain == NULL or out == NULL:
        return NO_MEMORY
    rewrite[0] = Rewrite(text, plain_copy(text, plain), Text(out, 0), 0, plain, counts)
    return OK


cdef void pass_to(Rewrite* rewrite, const uint8_t* place) noexcept nogil:
    cdef size_t before
    cdef uint8_t form
    while rewrite.passed < place:
        before = rewrite.copied
        form = plain_form_of[next_point(rewrite.source.data, &rewrite.copied)]
        rewrite.passed += plain_size(form, rewrite.copied - before)


cdef void replace(Rewrite* rewrite, const uint8_t* start, const uint8_t* end, int kind) noexcept nogil:
    cdef uint8_t* out = rewrite.out.data + rewrite.out.size
    cdef size_t first = rewrite.copied
    pass_to(rewrite, start)
    memcpy(out, rewrite.source.data + first, rewrite.copied - first)
    memcpy(out + rewrite.copied - first, markers[kind], strlen(markers[kind]))
    rewrite.out.size += rewrite.copied - first + strlen(markers[kind])
    pass_to(rewrite, end)
    rewrite.counts[kind] += 1


cdef Text finish(Rewrite* rewrite) noexcept nogil:
    """The source itself if nothing was replaced."""
    cdef size_t rest = rewrite.source.size - rewrite.copied
    if rewrite.out.size == 0:
        return rewrite.source
    memcpy(rewrite.out.data + rewrite.out.size, rewrite.source.data + rewrite.copied, rest)
    return ended(rewrite.out.data, rewrite.out.size + rest)


cdef Text replace_emails(Rewrite* rewrite) noexcept nogil:
    cdef Text text = rewrite.plain
    cdef const uint8_t* sign = <const uint8_t*>memchr(text.data, c'@', text.size)
    cdef Email email
    while sign:
        if find_email(sign, rewrite.passed, &email):
            replace(rewrite, email.start, email.end, EMAIL)
        sign = <const uint8_t*>memchr(sign + 1, c'@', text.data + text.size - sign - 1)
    return finish(rewrite)


# Where the last of each ended, as both come in lists.
cdef struct Recent:
    const uint8_t* version
    const uint8_t* phone


cdef const uint8_t* number_end(const uint8_t* at, Recent* recent, int* kind) noexcept nogil:
    cdef uint32_t address
    cdef const uint8_t* end = ipv4_end(at, &address)
    kind[0] = IP
    if end:
        if is_version(at, end, recent.version):
            recent.version = end
        elif is_public(address):
            return end
        return NULL
    end = ipv6_end(at)
    if end == NULL:
        end, kind[0] = card_end(at), CARD
    if end == NULL:
        end, kind[0] = phone_end(at, &recent.phone), PHONE
    return end


cdef Text replace_numbers(Rewrite* rewrite, const bint* wanted) noexcept nogil:
    """A kind that is not wanted is still found, so that no part of it is taken for another."""
    cdef const uint8_t* stop = rewrite.plain.data + rewrite.plain.size
    cdef const uint8_t* at = next_number(rewrite.plain.data, stop)
    cdef const uint8_t* end
    cdef Recent recent = Recent(NULL, NULL)
    cdef int kind = IBAN
    while at < stop:
        end = NULL
        if is_letter(at[-1]) and is_letter(at[-2]) and at - 2 >= rewrite.passed:
            end, kind = iban_end(at - 2), IBAN
        elif is_number_start(at):
            end = number_end(at, &recent, &kind)
        if end and wanted[kind]:
            replace(rewrite, at - 2 * (kind == IBAN), end, kind)
        at = next_number(end if end else at + max(count_digits(at, stop - at), 1), stop)
    return finish(rewrite)


cdef inline const uint8_t* next_number(const uint8_t* at, const uint8_t* stop) noexcept nogil:
    """The next digit, "+" or "(", eight bytes at a time."""
    cdef uint64_t ones = 0x0101010101010101ULL, low, found
    while at < stop:
        low = load64(at) & 0x7F * ones
        found = (low + (0x80 - 0x30) * ones) & ~(low + (0x80 - 0x3A) * ones)
        found |= ~((low ^ c'+' * ones) + 0x7F * ones) | ~((low ^ c'(' * ones) + 0x7F * ones)
        found &= ~load64(at) & 0x80 * ones
        if found:
            return at + lowest_bit(found) // 8
        at += 8
    return at


@cython.final
cdef class Redactor(Kernel):
    """A row has a uint32 for each of KINDS: how many were replaced."""

    cdef bint[KIND_COUNT] wanted

    def __init__(self, kinds):
        self.row_type = "u4", <int>KIND_COUNT
        self.wanted = [kind in kinds for kind in KINDS]

    cdef int process(self, Scratch* scratch, Text text, void* row, Text* rewritten) noexcept nogil:
        cdef Rewrite rewrite
        cdef Text changed = text
        if begin(scratch, LETTERS, text, <uint32_t*>row, &rewrite):
            return NO_MEMORY
        if self.wanted[EMAIL]:  # they go first, since a number may be the start of one
            changed = replace_emails(&rewrite)
        if changed.data != text.data and begin(scratch, REWRITTEN, changed, <uint32_t*>row, &rewrite):
            return NO_MEMORY
        changed = replace_numbers(&rewrite, self.wanted)
        return keep_copy(changed, rewritten) if changed.data != text.data else OK
