# Part of kernels.pyx: public IP addresses, for personal.pxi.

cdef const char* before_versions = word_list(hints.BEFORE_VERSIONS)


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
    if has_prefix(end, b" or later") or has_prefix(end, b" or newer") or has_prefix(end, b" or higher"):
        return True
    cdef const uint8_t* word_end = start
    while start - word_end < 5 and word_end[-1] and strchr(b" :=\"'(.,`>", word_end[-1]):
        word_end -= 1
    cdef const uint8_t* word = word_end
    while word_end - word < 16 and is_letter(word[-1]):
        word -= 1
    if has_prefix(word_end - 7, b"version") or word_end == last_version:
        return True
    if word - 1 == last_version and is_one_of(word, word_end, b" to and or "):
        return True
    return is_one_of(word, word_end, before_versions)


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
