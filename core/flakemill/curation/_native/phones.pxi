# Part of kernels.pyx: phone numbers, for personal.pxi.

cdef enum:
    MOST_DIGITS = 15
    MOST_FILLERS = 3

# What the words before a number say.
cdef enum Cue:
    NO_CUE, DOUBTFUL, SURE

cdef const char* phone_words = word_list(hints.PHONE_WORDS)
cdef const char* doubtful_phone_words = word_list(hints.DOUBTFUL_PHONE_WORDS)
cdef const char* attached_phone_words = word_list(hints.ATTACHED_PHONE_WORDS)
cdef const char* phone_signs = lasting_text(hints.PHONE_SIGNS)
cdef const char* owners = word_list(hints.OWNERS)
cdef const char* filler_words = word_list(hints.FILLER_WORDS)
cdef const char* phone_shapes = lasting_text("".join(map(str.strip, hints.PHONE_SHAPES.splitlines())) + "|")


cdef struct Group:
    const uint8_t* start
    size_t size
    size_t gap  # the bytes between it and the group before
    size_t digits  # so far
    bint in_brackets


# Groups of digits, as far as they may belong to one number.
cdef struct Number:
    Group[MOST_DIGITS] groups
    size_t count
    bint has_plus, is_cut


cdef bint has_attached_word(const char* run) noexcept nogil:
    cdef const char* word = attached_phone_words + 1
    cdef size_t size, at, run_size = strlen(run)
    while word[0]:
        size = strchr(word, c' ') - word
        for at in range(run_size - min(size, run_size)):
            if run[at] == word[0] and memcmp(run + at, word, size) == 0:
                return True
        word += size + 1
    return False


cdef inline bint is_phone_sign(const uint8_t* character, size_t size) noexcept nogil:
    cdef char[5] sign = [0, 0, 0, 0, 0]
    memcpy(sign, character, size)
    return size > 1 and strstr(phone_signs, sign) != NULL


cdef Cue cue_before(const uint8_t* at, const uint8_t* last_phone) noexcept nogil:
    """A word such as "Tel." counts for a whole list, so `last_phone` ends a number that came after one."""
    cdef char[4 * LONGEST_HINT + 8] word
    cdef const uint8_t* end
    cdef size_t steps
    cdef bint before_number = False
    for _ in range(MOST_FILLERS + 1):
        steps = 0
        while at != last_phone and steps < 6 and at[-1] and not kind_of[point_before(at)] & (ALNUM | MARK):
            end, at, steps = at, step_back(at), steps + 1
            if is_phone_sign(at, end - at):
                return SURE
        if at == last_phone:
            return DOUBTFUL
        end, steps = at, 0
        while steps < LONGEST_HINT and kind_of[point_before(at)] & (ALPHA | MARK):
            at, steps = step_back(at), steps + 1
        spaced_word(at, end, word)
        if strstr(phone_words, word) or has_attached_word(word):
            return SURE
        if strstr(doubtful_phone_words, word) or before_number and strstr(owners, word):
            return DOUBTFUL
        if not strstr(filler_words, word):
            break
        before_number = strstr(b" number ", word) != NULL
    return NO_CUE


cdef size_t gap_size(const uint8_t* start) noexcept nogil:
    cdef const uint8_t* at = start + (start[0] == c')')
    if at[0] == c'.':
        return at + 1 - start
    at += at[0] == c' '
    at += is_dash(at[0]) or at[0] == c'/'
    at += at[0] == c' '
    return at + (at[0] == c'(') - start


cdef bint starts_something_else(const Group* last, const uint8_t* gap, Group group) noexcept nogil:
    """After enough digits: a second number, as in "030 123456 / 030 654321", or "24 hours"."""
    if group.gap > 1:
        return last.digits >= 9
    return gap[0] == c' ' and last.digits >= 10 and last.size >= 4 and group.size <= 2


cdef void read_groups(const uint8_t* start, Number* number) noexcept nogil:
    cdef const uint8_t* at = start + (start[0] == c'(')
    cdef bint in_brackets = start[0] == c'('
    number.count, number.has_plus, number.is_cut = 0, at[0] == c'+', False
    at += number.has_plus
    if start[0] == c'+' and is_any(at[0], b" ("):
        in_brackets = at[0] == c'('
        at += 1
    cdef size_t most = 12 if not number.has_plus and at[0] == c'0' and at[1] != c'0' else MOST_DIGITS
    cdef Group group = Group(at, count_digits(at, MOST_DIGITS + 1), 0, 0, in_brackets)
    while group.size:
        group.digits += group.size
        if number.count and starts_something_else(number.groups + number.count - 1, at, group):
            return
        if group.digits > most:
            number.is_cut = True
            return
        number.groups[number.count] = group
        number.count += 1
        at = group.start + group.size
        group.gap = gap_size(at)
        if at[0] == c')':
            if not group.in_brackets:
                return
            group.in_brackets = False
        if at[group.gap - 1] == c'(':
            if group.in_brackets:
                return
            group.in_brackets = True
        group.start = at + group.gap
        group.size = count_digits(group.start, MOST_DIGITS + 1)


cdef inline bint is_year(const Group* group) noexcept nogil:
    return group.size == 4 and (has_prefix(group.start, b"19") or has_prefix(group.start, b"20"))


cdef bint starts_with_date(const Group* groups, size_t count) noexcept nogil:
    if count < 3 or groups[1].size > 2 or groups[1].start[-1] == c' ':
        return False
    return is_year(groups) and groups[2].size <= 2 or groups[0].size <= 2 and is_year(groups + 2)


cdef inline bint is_decimal(const Group* groups, size_t count) noexcept nogil:
    return count == 2 and groups[1].gap == 1 and groups[1].start[-1] == c'.'


cdef bint is_international(const Group* groups, size_t count) noexcept nogil:
    """Only small countries, whose codes have three digits, have short numbers."""
    cdef size_t digits = groups[count - 1].digits
    if groups[0].start[0] == c'0' or is_decimal(groups, count):
        return False
    if groups[0].start[0] == c'1':
        return digits == 11
    return digits >= 10 or digits >= 8 and groups[0].size == 3


cdef bint is_announced(const Group* groups, size_t count, Cue cue) noexcept nogil:
    if cue == NO_CUE or groups[count - 1].digits < (5 if cue == SURE else 7):
        return False
    cdef bint is_years = count == 2 and is_year(groups) and is_year(groups + 1)
    if cue == DOUBTFUL and (is_years or is_decimal(groups, count)):
        return False
    return not starts_with_date(groups, count)


cdef inline bint is_dialled_abroad(Number* number) noexcept nogil:
    """With 00 in place of the plus."""
    cdef const uint8_t* first = number.groups[0].start
    if number.is_cut or not 3 <= number.count <= 6 or number.groups[number.count - 1].digits < 12:
        return False
    return has_prefix(first, b"00") and c'2' <= first[2] <= c'9' and number.groups[0].size <= 5


cdef bint is_national(Number* number) noexcept nogil:
    """An area code in brackets or after a 0, and the rest in groups, with no other number around them."""
    cdef const Group* groups = &number.groups[0]
    cdef size_t i, count = number.count, digits = groups[count - 1].digits
    cdef const uint8_t* first = groups[0].start
    if is_dialled_abroad(number):
        return True
    if number.is_cut or not 2 <= count <= 5 or not 9 <= digits <= 12 or starts_with_date(groups, count):
        return False
    for i in range(count):
        if groups[i].size < 2 or i > 1 and groups[i].gap > 1:
            return False
        if i and groups[i].start[-1] == c'.' and count < 5:
            return False
    if groups[0].in_brackets:
        return groups[0].size <= (5 if first[0] == c'0' else 3) and first[groups[0].size] == c')'
    if groups[0].size == 5 and digits <= 10 or strspn(<const char*>first, b"01 ") > 8:  # ZIP codes, and bits
        return False
    return first[0] == c'0' and first[1] != c'0' and groups[0].size <= 5


cdef inline bint is_phone_end(const uint8_t* at) noexcept nogil:
    if at[0] in (c'x', c'-') and is_digit(at[1]):
        return at[0] == c'x'  # an extension, or else a longer number
    return is_number_end(at)


cdef inline bint fits_shape(uint8_t byte, char wanted) noexcept nogil:
    if wanted == c'_':
        return is_dash(byte) or byte in (c' ', c'.')
    if wanted in (c'#', c'N'):
        return c'0' + 2 * (wanted == c'N') <= byte <= c'9'
    return is_dash(byte) if wanted == c'-' else byte == wanted


cdef const uint8_t* shape_end(const uint8_t* start) noexcept nogil:
    cdef const char* shape = phone_shapes
    cdef size_t at
    if is_digit(start[-2]) and start[-1] == start[3] == c' ':  # in a row of numbers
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


cdef const uint8_t* phone_end(const uint8_t* start, const uint8_t** last_phone) noexcept nogil:
    cdef Number number
    read_groups(start, &number)
    cdef const Group* groups = number.groups
    cdef size_t count = number.count
    if count == 0 or groups[count - 1].digits < 5 or is_digit(start[-2]) and start[-1] == c'-':
        return NULL
    cdef Cue cue = cue_before(start, last_phone[0])
    cdef const uint8_t* end = shape_end(start)
    cdef bint is_sum = start[0] == c'+' and start[1] == c' '
    while count and not end:
        end = groups[count - 1].start + groups[count - 1].size
        if groups[count - 1].in_brackets or not is_phone_end(end) or not (
            is_announced(groups, count, cue)
            or number.has_plus and not is_sum and is_international(groups, count)
            or not number.has_plus and count == number.count and is_national(&number)
            and not (is_digit(start[-2]) and is_any(start[-1], b" /"))
        ):
            end = NULL
        count -= 1
    if end and cue != NO_CUE:
        last_phone[0] = end
    return end
