# cython: boundscheck=False, wraparound=False
"""Searching bytes with the C library, which is twenty times as fast as Python, and lets other threads run."""

from libc.string cimport memchr, strchr, strlen, strncmp, strstr

cdef enum:
    LONGEST_GAP = 64  # two words further apart may be anything, which keeps the search linear


cdef inline bint is_alphanumeric(unsigned char byte) noexcept nogil:
    return <unsigned char>((byte | 0x20) - c'a') < 26 or <unsigned char>(byte - c'0') < 10


cdef bint may_lead_to(const char* at, const char* word) noexcept nogil:
    """Whether only what is no ASCII letter or digit, or is an escape of JSON, lies before the word."""
    cdef size_t size = strlen(word), gap = 0, escaped = 0
    while gap < LONGEST_GAP and at[gap] and strncmp(at + gap, word, size):
        if escaped:
            escaped -= 1
        elif is_alphanumeric(at[gap]):
            if not gap or at[gap - 1] != c'\\' or not strchr(b"bfnrtu", at[gap]):
                return False
            escaped = 4 if at[gap] == c'u' else 0
        gap += 1
    return True


def may_hold(bytes data not None, bytes first not None, bytes second not None = b""):
    """False only if `first` is nowhere followed by `second` as the next word. Neither has a zero in it."""
    cdef const char* at = data
    cdef const char* end = at + len(data)
    cdef const char* word = first
    cdef const char* following = second
    cdef const char* found
    with nogil:
        while at <= end:
            found = strstr(at, word)
            if found == NULL:
                at += strlen(at) + 1  # C stops at a zero
            elif may_lead_to(found + strlen(word), following):
                break
            else:
                at = found + 1
    return at <= end


def count_line_feeds(bytes data not None):
    cdef const char* at = data
    cdef const char* end = at + len(data)
    cdef size_t count = 0
    with nogil:
        at = <const char*>memchr(at, c'\n', end - at)
        while at:
            count += 1
            at = <const char*>memchr(at + 1, c'\n', end - at - 1)
    return count
