/* The 128-bit product behind every hash, and two loops as plain C and as AVX2, with equal results. */
#ifndef FLAKEMILL_CURATION_LOOPS_H
#define FLAKEMILL_CURATION_LOOPS_H

#include "flakemill/_native/vectors.h"

#define FM_HASHES 112

static inline uint64_t fm_scramble(uint64_t value) {
    __uint128_t product = (__uint128_t)value * 0x9E3779B97F4A7C15;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* For each factor, the least product with a shingle. Even factors take its low half and odd ones its high
   half, so that two texts of one shingle each are told apart by all its bits. */
static inline void fm_least_products_plain(const uint64_t *shingles, size_t count, const uint32_t *factors,
                                           uint32_t *restrict least) {
    memset(least, 0xFF, FM_HASHES * sizeof *least);
    for (size_t i = 0; i < count; i++) {
        uint32_t halves[4] = {shingles[i], shingles[i] >> 32, shingles[i], shingles[i] >> 32};
        for (int k = 0; k < FM_HASHES; k += 4)
            for (int lane = 0; lane < 4; lane++) {
                uint32_t product = halves[lane] * factors[k + lane];
                least[k + lane] = product < least[k + lane] ? product : least[k + lane];
            }
    }
}

/* Words without case, accents or punctuation, end to end: word i is letters[starts[i]:starts[i + 1]]. */
typedef struct {
    uint8_t *letters;
    uint32_t *starts;
    size_t size, count;
    size_t inside; /* 1 if a letter would go on with the last word */
    size_t weight; /* of all words, as words.pxi counts it */
} fm_words;

/* Adds the words of the run of ASCII at `data`, and returns its size. Zeros must follow the `left` bytes, and
   may be counted. It writes up to 8 letters and starts too many. */
static inline size_t fm_fold_ascii_plain(const uint8_t *data, size_t left, fm_words *words) {
    fm_words w = *words;
    size_t at = 0;
    for (; at < left && data[at] < 0x80; at++) { /* no branch at a word's end, which would be mispredicted */
        uint8_t lower = data[at] | 0x20;
        size_t taken = ((uint8_t)(lower - 'a') < 26) | ((uint8_t)(data[at] - '0') < 10);
        w.letters[w.size] = lower;
        w.starts[w.count] = w.size;
        w.count += taken & ~w.inside;
        w.size += w.inside = taken;
    }
    *words = w;
    return at;
}

#ifdef FM_AVX2

FM_AVX2 __m256i fm_within(__m256i bytes, char first, char count) {
    return _mm256_cmpgt_epi8(_mm256_set1_epi8(count - 128), _mm256_add_epi8(bytes, _mm256_set1_epi8(128 - first)));
}

FM_AVX2 size_t fm_fold_ascii_avx2(const uint8_t *data, size_t left, fm_words *words) {
    fm_words w = *words;
    size_t at = 0;
    for (uint32_t other = 0; at < left && !other;) {
        __m256i bytes = FM_LOAD(data + at);
        other = _mm256_movemask_epi8(bytes);
        uint32_t size = _tzcnt_u32(other);
        if (!size) break;
        __m256i lower = bytes | _mm256_set1_epi8(0x20);
        uint32_t taken = _bzhi_u32(_mm256_movemask_epi8(fm_within(lower, 'a', 26) | fm_within(bytes, '0', 10)), size);
        uint32_t firsts = _pext_u32(taken & ~(taken << 1 | w.inside), taken), *starts = w.starts + w.count;
        w.count += __builtin_popcount(firsts);
        do {
            for (int k = 0; k < 8; k++, firsts &= firsts - 1) *starts++ = w.size + _tzcnt_u32(firsts);
        } while (firsts);
        for (int k = 0; k < 32; k += 8) {
            uint8_t bits = taken >> k;
            __m128i eight = _mm_cvtsi64_si128(fm_load64(data + at + k) | 0x2020202020202020);
            __m128i order = _mm_cvtsi64_si128(fm_load64(fm_bit_positions[bits]));
            _mm_storel_epi64((__m128i *)(w.letters + w.size), _mm_shuffle_epi8(eight, order));
            w.size += __builtin_popcount(bits);
        }
        w.inside = taken >> (size - 1);
        at += size;
    }
    *words = w;
    return at;
}

/* In two rounds, since seven vectors of factors and seven of results fill the registers. */
FM_AVX2 void fm_least_products_avx2(const uint64_t *shingles, size_t count, const uint32_t *factors,
                                    uint32_t *least) {
    for (int first = 0; first < FM_HASHES; first += 56) {
        __m256i factor[7], best[7];
        for (int k = 0; k < 7; k++) factor[k] = FM_LOAD(factors + first + 8 * k), best[k] = _mm256_set1_epi32(-1);
        for (size_t i = 0; i < count; i++) {
            __m256i halves = _mm256_set1_epi64x(shingles[i]);
            for (int k = 0; k < 7; k++) best[k] = _mm256_min_epu32(best[k], _mm256_mullo_epi32(halves, factor[k]));
        }
        for (int k = 0; k < 7; k++) _mm256_storeu_si256((__m256i *)(least + first + 8 * k), best[k]);
    }
}

#endif

#define fm_fold_ascii(avx2, ...) FM_CHOOSE(avx2, fm_fold_ascii, __VA_ARGS__)
#define fm_least_products(avx2, ...) FM_CHOOSE(avx2, fm_least_products, __VA_ARGS__)

#endif
