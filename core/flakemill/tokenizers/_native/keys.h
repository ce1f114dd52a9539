/* The word cache's keys and their hash, one at a time and with AVX2. The two give equal results. */
#ifndef FLAKEMILL_KEYS_H
#define FLAKEMILL_KEYS_H

#include "flakemill/_native/intrinsics.h"

typedef struct { uint64_t low, high; } fm_key;

/* A word of up to 15 bytes, padded with 0xFF; a longer word gives nothing but padding. Reads 16 bytes. */
static inline fm_key fm_key_of(const uint8_t *word, size_t size) {
    static const uint64_t padding[4] = {0, 0, -1, -1};
    const char *at = (const char *)padding + (size < 16 ? 16 - size : 16);
    return (fm_key){fm_load64(word) | fm_load64(at), fm_load64(word + 8) | fm_load64(at + 8)};
}

#define FM_MIX_0 0x9E3779B1u
#define FM_MIX_1 0x85EBCA77u
#define FM_MIX_2 0xC2B2AE3Du
#define FM_MIX_3 0xD6E8FEB9u

/* Made of 32-bit products, which vectors have. */
static inline uint32_t fm_hash_of(fm_key key) {
    uint64_t low = (key.low & UINT32_MAX) * FM_MIX_0 + (key.low >> 32) * FM_MIX_1;
    uint64_t high = (key.high & UINT32_MAX) * FM_MIX_2 + (key.high >> 32) * FM_MIX_3;
    return low + (low >> 32) + high + (high >> 32);
}

/* Word i is data[starts[i]:starts[i + 1]]. Gives each its key, and as its home `hash >> shift & mask`. */
static inline void fm_make_keys_plain(const uint8_t *data, const uint32_t *starts, size_t count, int shift,
                                      uint32_t mask, fm_key *keys, uint32_t *homes) {
    for (size_t i = 0; i < count; i++) {
        fm_key key = keys[i] = fm_key_of(data + starts[i], starts[i + 1] - starts[i]);
        homes[i] = fm_hash_of(key) >> shift & mask;
    }
}

#ifdef FM_AVX2
FM_AVX2 void fm_make_keys_avx2(const uint8_t *data, const uint32_t *starts, size_t count, int shift,
                               uint32_t mask, fm_key *keys, uint32_t *homes) {
    const __m256i places = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16));
    const __m256i even = _mm256_setr_epi64x(FM_MIX_0, FM_MIX_2, FM_MIX_0, FM_MIX_2);
    const __m256i odd = _mm256_setr_epi64x(FM_MIX_1, FM_MIX_3, FM_MIX_1, FM_MIX_3);
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        __m256i sizes = _mm256_sub_epi32(FM_LOAD(starts + i + 1), FM_LOAD(starts + i)), sums[4];
        sizes &= _mm256_cmpgt_epi32(_mm256_set1_epi32(16), sizes);
        for (int k = 0; k < 4; k++) { /* words k and k + 4, one in each half */
            __m256i two = _mm256_set_m128i(FM_LOAD_HALF(data + starts[i + k + 4]),
                                           FM_LOAD_HALF(data + starts[i + k]));
            two |= _mm256_cmpgt_epi8(places, _mm256_shuffle_epi8(sizes, _mm256_set1_epi8(4 * k)));
            _mm_storeu_si128((__m128i *)(keys + i + k), _mm256_castsi256_si128(two));
            _mm_storeu_si128((__m128i *)(keys + i + k + 4), _mm256_extracti128_si256(two, 1));
            sums[k] = _mm256_add_epi64(_mm256_mul_epu32(two, even),
                                       _mm256_mul_epu32(_mm256_srli_epi64(two, 32), odd));
        }
        __m256i hashes =
            _mm256_hadd_epi32(_mm256_hadd_epi32(sums[0], sums[1]), _mm256_hadd_epi32(sums[2], sums[3]));
        hashes = _mm256_srli_epi32(hashes, shift) & _mm256_set1_epi32(mask);
        _mm256_storeu_si256((__m256i *)(homes + i), hashes);
    }
    fm_make_keys_plain(data, starts + i, count - i, shift, mask, keys + i, homes + i);
}
#endif

#define fm_make_keys(avx2, ...) FM_CHOOSE(avx2, fm_make_keys, __VA_ARGS__)

#endif
