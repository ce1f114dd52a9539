# Part of kernels.pyx: payment cards and IBANs, for personal.pxi. Both have check digits.

cdef uint8_t[26 * 26] iban_lengths  # by country
for entry in hints.IBAN_LENGTHS.split():
    iban_lengths[(ord(entry[0]) - ord("A")) * 26 + ord(entry[1]) - ord("A")] = int(entry[2:])

# The sizes of a card's groups, the longest first.
cdef const char* CARD_SHAPES = b"44443|4444|465|464|"


cdef bint is_card(const uint8_t* digits, size_t count) noexcept nogil:
    """Whether a network issues numbers of this start and length, and Luhn's check holds."""
    cdef size_t i, digit, total = 0, start = 0
    for i in range(count):
        digit = (digits[count - 1 - i] - c'0') << i % 2
        total += digit - 9 * (digit > 9)
    for i in range(4):
        start = 10 * start + digits[i] - c'0'
    if total % 10:
        return False
    if count == 14:
        return start // 100 in (30, 36, 38, 39)
    if count == 15:
        return start // 100 in (34, 37)
    if count == 16:
        return 2200 <= start <= 2720 or start // 100 in (30, 35, 36, 38, 39) or 4000 <= start < 7000
    return count == 19 and (start // 1000 == 4 or start // 100 == 62)


cdef const uint8_t* card_end(const uint8_t* start) noexcept nogil:
    cdef uint8_t[19] digits
    cdef const char* shape = CARD_SHAPES
    cdef const uint8_t* at
    cdef size_t count = count_digits(start, 20), group
    if count != 4:
        # Too many 64-bit constants start with a 4.
        if 14 <= count <= 19 and (count < 19 or start[0] == c'6') and is_card(start, count):
            return start + count if is_number_end(start + count) else NULL
        return NULL
    while shape[0] and (start[4] == c' ' or is_dash(start[4])):
        at, count, group = start, 0, 0
        while shape[group] != c'|' and count_digits(at, 7) == <size_t>(shape[group] - c'0'):
            memcpy(digits + count, at, shape[group] - c'0')
            at, count = at + (shape[group] - c'0'), count + (shape[group] - c'0')
            group += 1
            if shape[group] == c'|' or at[0] != start[4]:
                break
            at += 1
        if shape[group] == c'|' and is_card(digits, count) and is_number_end(at):
            return at
        shape = strchr(shape, c'|') + 1
    return NULL


cdef const uint8_t* iban_end(const uint8_t* start) noexcept nogil:
    """`start` has two letters. One space or dash may come before any character after the fourth."""
    cdef size_t length = iban_lengths[((start[0] | 0x20) - c'a') * 26 + (start[1] | 0x20) - c'a']
    cdef size_t i, rest = 0
    cdef const uint8_t* at = start + 4
    if length == 0 or count_digits(start + 2, 2) < 2 or not is_number_start(start):
        return NULL
    for i in range(4, length):
        at += at[0] == c' ' or is_dash(at[0])
        if not is_letter(at[0]) and not is_digit(at[0]):
            return NULL
        rest = modulo_97(rest, at[0])
        at += 1
    for i in range(4):
        rest = modulo_97(rest, start[i])
    return at if rest == 1 and is_number_end(at) else NULL


cdef inline size_t modulo_97(size_t rest, uint8_t byte) noexcept nogil:
    return (10 * rest + byte - c'0' if is_digit(byte) else 100 * rest + (byte | 0x20) - c'a' + 10) % 97
