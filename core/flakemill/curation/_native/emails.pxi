# Part of kernels.pyx: email addresses, for personal.pxi.

cdef const char* common_endings = word_list(hints.COMMON_ENDINGS)
cdef const char* other_endings = word_list(hints.OTHER_ENDINGS)
cdef const char* objects = word_list(hints.OBJECTS)
cdef const char* accounts = word_list(hints.ACCOUNTS)
cdef const char* copiers = word_list(hints.COPIERS)
cdef const char* logins = word_list(hints.LOGINS)


cdef struct Email:
    const uint8_t* start
    const uint8_t* sign
    const uint8_t* ending  # the last label
    const uint8_t* end


cdef inline bint in_name(uint32_t point) noexcept nogil:
    """Chinese may touch an address without being part of it."""
    return kind_of[point] & (ALNUM | ALONE) == ALNUM


cdef inline bint leaves_latin(uint32_t point, bint* is_latin) noexcept nogil:
    """Whether a letter of another script follows Latin ones, as a Korean ending does."""
    if not kind_of[point] & ALPHA:
        return False
    if point < LATIN_END:
        is_latin[0] = True
    return is_latin[0] and point >= LATIN_END


cdef const uint8_t* mailbox_start(const uint8_t* sign, const uint8_t* floor) noexcept nogil:
    cdef const uint8_t* at = sign
    cdef const uint8_t* start = NULL
    cdef uint32_t point
    cdef bint is_latin = False
    while at > floor:
        at = step_back(at)
        point = point_at(at)
        if leaves_latin(point, &is_latin):
            break
        if in_name(point) or point == c'_':
            start = at
        elif point not in (c'.', c'%', c'+', c'-', c"'") or (point == c'.' and at[1] in (c'.', c'@')):
            break
    return start


cdef void find_end(Email* email) noexcept nogil:
    """After the last label, other than the first, that begins with two or more bytes of letters alone."""
    cdef const uint8_t* sign = email.sign
    cdef size_t at = 1, start, letters, after
    cdef uint32_t point
    cdef bint is_latin
    while True:
        start, letters, is_latin = at, 0, False
        while True:
            after = at
            point = next_point(sign, &after)
            if leaves_latin(point, &is_latin) or not (in_name(point) or point == c'-'):
                break
            if kind_of[point] & ALPHA:
                letters += after - at
            elif point == c'-' and start > 1 and letters == at - start >= 2:
                email.ending, email.end = sign + start, sign + at  # a dash may follow an address
            at = after
        if start > 1 and letters == at - start >= 2:
            email.ending, email.end = sign + start, sign + at
        if at == start or sign[at] != c'.':
            return
        at += 1


cdef bint is_copied_to(const uint8_t* start) noexcept nogil:
    """Whether a command such as scp stands a little earlier in the line."""
    cdef const uint8_t* at = start
    cdef const uint8_t* end = start
    while start - at < 100 and at[0] != 0 and at[0] != c'\n':
        at -= 1
        if not is_letter(at[0]):
            if end[0] == c' ' and is_one_of(at + 1, end, copiers):
                return True
            end = at
    return False


cdef bint is_login(const Email* email) noexcept nogil:
    """As in git@host.org, ssh://ann@host.org, ssh ann@host.org and ann@host.org:a/path."""
    cdef const uint8_t* word = email.start - 1
    while email.start - word < 6 and is_letter(word[-1]):
        word -= 1
    if email.start[-1] == c' ' and is_one_of(word, email.start - 1, logins):
        return True
    if has_prefix(email.start - 3, b"://") and not has_prefix(email.start - 9, b"mailto"):
        return True
    cdef const uint8_t* path = email.end + 1
    if email.end[0] == c':':
        while is_letter(path[0]) or is_digit(path[0]) or is_any(path[0], b"._-"):
            path += 1
        if is_any(path[0], b"/~") or has_prefix(path - 4, b".git") or is_copied_to(email.start):
            return True
    return is_one_of(email.start, email.sign, accounts) or has_prefix(email.sign - 4, b".git")


cdef bint is_code(const Email* email) noexcept nogil:
    """A product of matrices, as in q@k.transpose(-2, -1) and x@self.weight, or the name of a file."""
    cdef const uint8_t* host = email.sign + 1
    cdef const uint8_t* dot = <const uint8_t*>memchr(host, c'.', email.end - host)
    cdef const uint8_t* ending = email.ending
    if is_one_of(host, dot, objects) or is_one_of(ending, email.end, other_endings):
        return True
    if is_one_of(ending, email.end, common_endings):
        return False
    cdef size_t host_size = ending - 1 - host
    cdef bint goes_on = is_any(email.end[0], b"([_")
    if email.end - ending > 2:
        return goes_on or host_size <= 2
    return goes_on and host_size == 1 or c'a' <= ending[0] <= c'z' and c'A' <= ending[1] <= c'Z'


cdef bint find_email(const uint8_t* sign, const uint8_t* floor, Email* email) noexcept nogil:
    email[0] = Email(mailbox_start(sign, floor), sign, NULL, NULL)
    if email.start:
        find_end(email)
    return email.end != NULL and not is_login(email) and not is_code(email)
