# Part of kernels.pyx: finds emails, public IP addresses and phone numbers.
#
# Each search starts at an "@" or a number's first character, and reads a bounded stretch or one that no other
# search reads, so the time is linear.

cdef enum:
    EMAIL, IP, PHONE, KIND_COUNT

cdef const char* markers[KIND_COUNT]
markers[:] = [b"[EMAIL]", b"[IP]", b"[PHONE]"]


cdef inline bint in_name(uint32_t point) noexcept nogil:
    """Chinese may touch an address without being part of it."""
    return kind_of[point] & (ALNUM | ALONE) == ALNUM


cdef inline bint in_word(uint32_t point) noexcept nogil:
    return in_name(point) or point == c'_'


cdef bint is_one_of(const uint8_t* word, size_t size, const char* choices) noexcept nogil:
    """`word` is letters in any case, and `choices` has a "|" after each."""
    cdef size_t at
    while choices[0]:
        at = 0
        while at < size and is_letter(word[at]) and word[at] | 0x20 == choices[at]:
            at += 1
        if at == size and choices[at] == c'|':
            return True
        choices = strchr(choices, c'|') + 1
    return False


cdef const uint8_t* mailbox_start(const uint8_t* sign, const uint8_t* floor) noexcept nogil:
    cdef const uint8_t* at = sign
    cdef const uint8_t* start = NULL
    cdef uint32_t point
    while at > floor:
        at = step_back(at)
        point = point_at(at)
        if in_word(point):
            start = at
        elif point not in (c'.', c'%', c'+', c'-', c"'") or (point == c'.' and at[1] in (c'.', c'@')):
            break
    return start


cdef const uint8_t* domain_end(const uint8_t* sign) noexcept nogil:
    """After the last label, other than the first, that begins with two or more bytes of letters alone."""
    cdef const uint8_t* end = NULL
    cdef const uint8_t* last = NULL
    cdef size_t at = 1, start, letters, after
    cdef uint32_t point
    while True:
        start, letters = at, 0
        while True:
            after = at
            point = next_point(sign, &after)
            if in_name(point) and kind_of[point] & ALPHA:
                letters += after - at
            elif not in_name(point) and point != c'-':
                break
            elif point == c'-' and start > 1 and letters == at - start >= 2:
                end, last = sign + at, sign + start  # a dash may follow an address
            at = after
        if start > 1 and letters == at - start >= 2:
            end, last = sign + at, sign + start
        if at == start or sign[at] != c'.':
            break
        at += 1
    if end and is_one_of(last, end - last, b"png|jpg|jpeg|gif|svg|webp|"):  # as in logo@2x.png
        return NULL
    return end


cdef inline size_t count_digits(const uint8_t* at, size_t most) noexcept nogil:
    cdef size_t count = 0
    while count < most and is_digit(at[count]):
        count += 1
    return count


cdef bint is_number_start(const uint8_t* at) noexcept nogil:
    """Not within a word, nor within a longer number such as 1.2.3.4.5."""
    return not in_word(point_before(at)) and not (at[-1] == c'.' and is_digit(at[-2]))


cdef bint is_number_end(const uint8_t* at) noexcept nogil:
    return not in_word(point_at(at)) and not (at[0] == c'.' and is_digit(at[1]))


cdef const uint8_t* ipv4_end(const uint8_t* at, uint32_t* address) noexcept nogil:
    cdef size_t part, i, digits, value
    address[0] = 0
    for part in range(4):
        digits, value = count_digits(at, 3), 0
        for i in range(digits):
            value = 10 * value + at[i] - c'0'
        if digits == 0 or value > 255 or (digits > 1 and at[0] == c'0') or (part < 3 and at[digits] != c'.'):
            return NULL
        address[0] = address[0] << 8 | value
        at += digits + (part < 3)
    return at if is_number_end(at) else NULL


cdef bint is_public(uint32_t address) noexcept nogil:
    """Not in IANA's special ranges, nor multicast, nor the number of a whole network such as 4.0.0.0."""
    return not (
        address >> 24 in (0, 10, 127) or address >> 24 >= 224 or address & 0xFFC00000U == 0x64400000
        or address >> 20 == 0xAC1 or address >> 16 in (0xA9FE, 0xC0A8, 0xC612, 0xC613)
        or address >> 8 in (0xC00000, 0xC00002, 0xC63364, 0xCB0071) or address & 0xFFFF == 0
    )


cdef bint is_version(const uint8_t* start, const uint8_t* end, const uint8_t* last_version) noexcept nogil:
    """Whether four numbers look like a version, as 1.5.0.3 does, or stand where one would."""
    if start[1] == start[3] == start[5] and c'0' in (start[2], start[4]):
        return True
    if (start[-1] in (c'/', c'-') and is_letter(start[-2])) or (end[0] in (c'-', c'+') and is_letter(end[1])):
        return True
    if start[-1] == c'=' and start[-2] in (c'=', c'>', c'<', c'~'):
        return True
    cdef const uint8_t* word_end = start
    while start - word_end < 5 and word_end[-1] and strchr(b" :=\"'(.,`>", word_end[-1]):
        word_end -= 1
    cdef const uint8_t* word = word_end
    while word_end - word < 16 and is_letter(word[-1]):
        word -= 1
    if has_prefix(word_end - 7, b"version") or word_end == last_version:
        return True
    if word - 1 == last_version and is_one_of(word, word_end - word, b"to|and|or|"):
        return True
    return is_one_of(
        word, word_end - word, b"v|ver|versions|release|build|firmware|rev|revision|section|"
    )


cdef const uint8_t* ipv6_end(const uint8_t* start) noexcept nogil:
    """Of an address in 2000::/3, the public range, but for its examples."""
    cdef const uint8_t* at = start
    cdef size_t groups = 0, digits
    cdef bint shortened = False
    if start[0] not in (c'2', c'3') or start[4] != c':' or start[-1] == c':' and is_hex(start[-2]):
        return NULL
    while groups < 8:
        digits = 0
        while digits < 4 and is_hex(at[digits]):
            digits += 1
        at += digits
        groups += 1
        if at[0] == c':' and at[1] == c':' and is_hex(at[2]) and not shortened:
            shortened = True
            at += 1
        if groups == 8 or at[0] != c':' or not is_hex(at[1]):
            break
        at += 1
    if not (3 <= groups < 8 if shortened else groups == 8) or (at[0] == c':' and is_hex(at[1])):
        return NULL
    if not (is_hex(start[1]) and is_hex(start[2]) and is_hex(start[3]) and is_number_end(at)):
        return NULL
    if has_prefix(start, b"2001:db8:") or has_prefix(start, b"2001:0db8:"):
        return NULL
    return at


cdef inline bint is_hex(uint8_t byte) noexcept nogil:
    return is_digit(byte) or <uint8_t>((byte | 0x20) - c'a') < 6


# National phone numbers: "#" is any digit, "N" is 2 to 9, "Z" is 1 to 9, and "_" is a space, "-" or ".".
cdef const char* PHONE_SHAPES = (
    b"(###) ###_####|(###)###_####|(###)-###-####|###-###-####|###.###.####|N## N## ####|N## ###-####|"
    b"1_###_###_####|1 (###) ###_####|"
    b"0Z# #### ####|0Z## ### ####|0Z### ######|0Z### ### ###|(0Z#) #### ####|(0Z) #### ####|"
    b"0Z#-####-####|0Z-####-####|"
)


cdef const uint8_t* national_end(const uint8_t* start) noexcept nogil:
    cdef const char* shape = PHONE_SHAPES
    cdef size_t at
    if is_digit(start[-2]) and (start[-1] == c'-' or start[-1] == start[3] == c' '):  # in a row of numbers
        return NULL
    while shape[0]:
        at = 0
        while shape[at] != c'|' and fits_shape(start[at], shape[at]):
            at += 1
        if shape[at] == c'|' and is_phone_end(start + at):
            if start[3] == start[at] == c' ' and count_digits(start + at + 1, 3) == 3:
                return NULL
            return start + at
        shape = strchr(shape, c'|') + 1
    return NULL


cdef inline bint fits_shape(uint8_t byte, char wanted) noexcept nogil:
    if wanted == c'_':
        return byte in (c' ', c'-', c'.')
    if wanted in (c'#', c'Z', c'N'):
        return c'0' + (wanted == c'Z') + 2 * (wanted == c'N') <= byte <= c'9'
    return byte == wanted


cdef inline bint is_phone_end(const uint8_t* at) noexcept nogil:
    if at[0] in (c'x', c'-') and is_digit(at[1]):
        return at[0] == c'x'  # an extension, or else a longer number
    return is_number_end(at)


cdef const uint8_t* international_end(const uint8_t* plus) noexcept nogil:
    """The most groups that make 10 to 15 digits, or 11 after "+1"."""
    cdef const uint8_t* at = plus + 1
    cdef const uint8_t* end = NULL
    cdef size_t digits = 0, groups = 0, size
    cdef bint bracket, is_decimal
    if at[0] == c'0':
        return NULL
    while True:
        bracket = groups and at[0] == c'('
        size = count_digits(at + bracket, 16)
        digits += size
        if size == 0 or digits > (11 if plus[1] == c'1' else 15) or (bracket and at[size + 1] != c')'):
            return end
        groups += 1
        is_decimal = groups == 2 and at[-1] == c'.' and not bracket
        at += size + 2 * bracket
        if digits >= 10 + (plus[1] == c'1') and not bracket and not is_decimal and is_phone_end(at):
            end = at
        at += at[0] in (c' ', c'-', c'.')


@cython.final
cdef class Redactor(Kernel):
    """A row is three uint32: how many emails, IP addresses and phone numbers were replaced."""

    cdef bint emails, ips, phones

    def __init__(self, emails, ips, phones):
        self.row_type = "u4", <int>KIND_COUNT
        self.emails, self.ips, self.phones = emails, ips, phones

    cdef int process(self, Scratch* scratch, Text text, void* row, Text* rewritten) noexcept nogil:
        cdef uint32_t* counts = <uint32_t*>row
        cdef Text source = text
        # Emails go first, since a number may be the start of one.
        if self.emails and memchr(text.data, c'@', text.size):
            text = replace_emails(text, padded_room(scratch, LETTERS, 2 * text.size), counts)
        if text.data and (self.ips or self.phones):
            text = self.replace_numbers(text, padded_room(scratch, REWRITTEN, text.size), counts)
        if text.data == NULL:
            return NO_MEMORY
        return keep_copy(text, rewritten) if text.data != source.data else OK

    cdef Text replace_numbers(self, Text text, uint8_t* out, uint32_t* counts) noexcept nogil:
        cdef Rewrite rewrite = Rewrite(text, Text(out, 0), text.data, counts)
        cdef const uint8_t* at = text.data
        cdef const uint8_t* stop = text.data + text.size
        cdef const uint8_t* last_version = NULL
        cdef const uint8_t* end
        cdef uint32_t address
        cdef int kind
        while out:
            at = next_number(at, stop)
            if at >= stop:
                break
            end, kind = NULL, IP
            if is_number_start(at):
                if self.ips:
                    end = ipv4_end(at, &address)
                    if end == NULL:
                        end = ipv6_end(at)
                    elif is_version(at, end, last_version):
                        last_version, end = end, NULL
                    elif not is_public(address):
                        end = NULL
                if end == NULL and self.phones and could_be_phone(at):
                    end, kind = international_end(at) if at[0] == c'+' else national_end(at), PHONE
            if end:
                replace(&rewrite, at, end, kind)
            at = end if end else at + max(count_digits(at, text.size), 1)
        return finish(&rewrite)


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


cdef inline bint could_be_phone(const uint8_t* at) noexcept nogil:
    cdef size_t i, digits = 0  # GCC 12 gets the sum wrong in a byte
    for i in range(8):
        digits += is_digit(at[i])
    return digits >= 4


cdef struct Rewrite:
    Text source
    Text out
    const uint8_t* copied  # how far in the source
    uint32_t* counts


cdef void replace(Rewrite* rewrite, const uint8_t* start, const uint8_t* end, int kind) noexcept nogil:
    cdef uint8_t* out = rewrite.out.data + rewrite.out.size
    memcpy(out, rewrite.copied, start - rewrite.copied)
    memcpy(out + (start - rewrite.copied), markers[kind], strlen(markers[kind]))
    rewrite.out.size += start - rewrite.copied + strlen(markers[kind])
    rewrite.copied = end
    rewrite.counts[kind] += 1


cdef Text finish(Rewrite* rewrite) noexcept nogil:
    """The source itself if nothing was replaced, or no text if there was no memory."""
    cdef size_t rest = rewrite.source.data + rewrite.source.size - rewrite.copied
    if rewrite.out.size == 0:
        return rewrite.source if rewrite.out.data else rewrite.out
    memcpy(rewrite.out.data + rewrite.out.size, rewrite.copied, rest)
    return ended(rewrite.out.data, rewrite.out.size + rest)


cdef Text replace_emails(Text text, uint8_t* out, uint32_t* counts) noexcept nogil:
    cdef Rewrite rewrite = Rewrite(text, Text(out, 0), text.data, counts)
    cdef const uint8_t* sign = <const uint8_t*>memchr(text.data, c'@', text.size)
    cdef const uint8_t* start
    cdef const uint8_t* end
    while out and sign:
        start = mailbox_start(sign, rewrite.copied)
        end = domain_end(sign) if start else NULL
        if end:
            replace(&rewrite, start, end, EMAIL)
        sign = <const uint8_t*>memchr(sign + 1, c'@', text.data + text.size - sign - 1)
    return finish(&rewrite)
