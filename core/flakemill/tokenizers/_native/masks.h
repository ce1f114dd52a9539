/* Finds bytes by value, 64 at a time. */
#ifndef FLAKEMILL_MASKS_H
#define FLAKEMILL_MASKS_H

#include "flakemill/_native/intrinsics.h"

typedef uint8_t fm_sixteen __attribute__((vector_size(16)));

/* The top bit of each byte. SSE2 is part of every x86-64. */
static inline uint64_t fm_top_bits(fm_sixteen v) {
#ifdef __SSE2__
    return (uint32_t)_mm_movemask_epi8((__m128i)v);
#else
    uint64_t halves[2];
    memcpy(halves, &v, 16);
    for (int k = 0; k < 2; k++) halves[k] = (halves[k] & 0x8080808080808080) * 0x0002040810204081 >> 56;
    return halves[0] | halves[1] << 8;
#endif
}

/* Bit i says whether low <= at[i] <= high. */
static inline uint64_t fm_between(const uint8_t *at, uint8_t low, uint8_t high) {
    uint64_t found = 0;
    for (int k = 0; k < 64; k += 16) {
        fm_sixteen v;
        memcpy(&v, at + k, 16);
        found |= fm_top_bits((fm_sixteen)(v - low <= (uint8_t)(high - low))) << k;
    }
    return found;
}

/* Copies at least `size` bytes and at most 16 more, adding `to_lower` to each of A to Z. */
static inline void fm_copy_over(uint8_t *out, const uint8_t *from, size_t size, uint8_t to_lower) {
    size_t i = 0;
    do {
        fm_sixteen v;
        memcpy(&v, from + i, 16);
        v += (fm_sixteen)(v - 'A' < 26) & to_lower;
        memcpy(out + i, &v, 16);
    } while ((i += 16) < size);
}

#endif
