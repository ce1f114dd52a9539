# Part of kernels.pyx: what the patterns for personal details share.

cdef enum:
    DASH = 0x1F  # as in hints.py
    LATIN_END = 0x250
    LONGEST_HINT = 24  # in characters

cdef list lasting = []


cdef const char* lasting_text(str text) except NULL:
    lasting.append(text.encode())
    return <bytes>lasting[-1]


cdef const char* word_list(str words) except NULL:
    """With a space on both sides of each word."""
    return lasting_text(f" {' '.join(words.split())} ")


cdef const char* spaced_word(const uint8_t* start, const uint8_t* end, char* out) noexcept nogil:
    """Folded, and between spaces. A word that is too long for any list becomes an empty one."""
    cdef size_t at = 0, size = 1, before, count = 0
    cdef uint32_t point
    out[0] = c' '
    while start + at < end:
        count += 1
        if count > LONGEST_HINT:
            size = 1
            break
        before = at
        point = next_point(start, &at)
        if not kind_of[point] & SILENT:
            size += write_folded(point, start + before, at - before, <uint8_t*>out + size)
    memcpy(out + size, b" ", 2)
    return out


cdef bint is_one_of(const uint8_t* start, const uint8_t* end, const char* words) noexcept nogil:
    cdef char[4 * LONGEST_HINT + 8] word
    return strstr(words, spaced_word(start, end, word)) != NULL


cdef inline bint is_any(uint8_t byte, const char* choices) noexcept nogil:
    return byte != 0 and strchr(choices, byte) != NULL


cdef inline bint is_dash(uint8_t byte) noexcept nogil:
    return byte == c'-' or byte == DASH


cdef inline size_t count_digits(const uint8_t* at, size_t most) noexcept nogil:
    cdef size_t count = 0
    while count < most and is_digit(at[count]):
        count += 1
    return count


cdef inline bint in_latin_word(uint32_t point) noexcept nogil:
    """Other scripts attach words and endings to a number."""
    return point < LATIN_END and (kind_of[point] & ALNUM or point == c'_')


cdef bint is_number_start(const uint8_t* at) noexcept nogil:
    """Not within a word, nor within a longer number such as 1.2.3.4.5."""
    return not in_latin_word(point_before(at)) and not (at[-1] == c'.' and is_digit(at[-2]))


cdef bint is_number_end(const uint8_t* at) noexcept nogil:
    return not in_latin_word(point_at(at)) and not (at[0] == c'.' and is_digit(at[1]))
