/* The loops that gain from vector instructions, each as plain C and as AVX2. The two give equal results;
   the caller chooses with `avx2`, which must be false unless fm_has_avx2(). */
#ifndef FLAKEMILL_VECTORS_H
#define FLAKEMILL_VECTORS_H

#include "flakemill/_native/intrinsics.h"

/* Converts code units to UTF-8 and returns the end of the output, or NULL at a surrogate. It may write 32
   bytes beyond that end. */
static inline uint8_t *fm_to_utf8_plain(const void *text, int width, size_t from, size_t to, uint8_t *out) {
    for (size_t i = from; i < to; i++) {
        uint32_t c = width == 1 ? ((const uint8_t *)text)[i]
                   : width == 2 ? ((const uint16_t *)text)[i] : ((const uint32_t *)text)[i];
        if (c < 0x80) {
            *out++ = c;
        } else if (c < 0x800) {
            fm_store16(out, 0x80C0 | c >> 6 | (c & 63) << 8);
            out += 2;
        } else if (c < 0x10000) {
            if (c >> 11 == 0xD800 >> 11) return NULL;
            fm_store32(out, 0x8080E0 | c >> 12 | (c >> 6 & 63) << 8 | (c & 63) << 16);
            out += 3;
        } else {
            if (c > 0x10FFFF) return NULL;
            fm_store32(out, 0x808080F0 | c >> 18 | (c >> 4 & 0x3F00) | (c << 10 & 0x3F0000) | (c & 63) << 24);
            out += 4;
        }
    }
    return out;
}

/* Gives each byte its class, and sets a bit in `leads` where a character of several bytes starts. `table`
   holds the classes of the 256 bytes; `size` is a multiple of 64. */
static inline void fm_classify_plain(const uint8_t *data, size_t size, const uint8_t *table, uint8_t *classes,
                                     uint8_t *leads) {
    for (size_t i = 0; i < size; i += 8) {
        uint64_t v = fm_load64(data + i), found = 0;
        for (int k = 0; k < 8; k++) found |= (uint64_t)table[data[i + k]] << 8 * k;
        fm_store64(classes + i, found);
        /* 11xxxxxx but not 11111xxx; the product gathers one bit of each byte. */
        uint64_t lead = v & v << 1 & ~(v << 2 & v << 3 & v << 4) & 0x8080808080808080;
        leads[i / 8] = lead * 0x0002040810204081 >> 56;
    }
}

/* Turns bytes into eight bitmaps, `stride` bytes apart: bitmap k holds bit k of every byte. */
static inline void fm_transpose_plain(const uint8_t *classes, size_t size, uint8_t *planes, size_t stride) {
    for (size_t i = 0; i < size; i += 8) {
        uint64_t v = fm_load64(classes + i), t;
        t = (v ^ v >> 7) & 0x00AA00AA00AA00AA, v ^= t ^ t << 7;
        t = (v ^ v >> 14) & 0x0000CCCC0000CCCC, v ^= t ^ t << 14;
        t = (v ^ v >> 28) & 0x00000000F0F0F0F0, v ^= t ^ t << 28;
        for (int k = 0; k < 8; k++) planes[k * stride + i / 8] = v >> 8 * k;
    }
}

/* For each byte: the positions of its set bits, and their number. Filled by fm_init_vectors(). */
static uint8_t fm_bit_positions[256][8], fm_bit_count[256];

/* Lists the positions of the set bits and returns their number. It may write 8 entries more. */
static inline size_t fm_positions_plain(const uint8_t *bitmap, size_t bytes, uint32_t *out) {
    size_t count = 0;
    for (size_t i = 0; i < bytes; i++) {
        uint8_t bits = bitmap[i], found[8];
        memcpy(found, fm_bit_positions[bits], 8);
        for (int k = 0; k < 8; k++) out[count + k] = 8 * (uint32_t)i + found[k];
        count += fm_bit_count[bits];
    }
    return count;
}

/* Shuffles that close the gaps between four characters, each in its own 32 bits. In the index, bit k says
   that character k has a second byte and bit k + 4 that it has a third. */
static uint8_t fm_close_gaps[256][16];

static inline void fm_init_vectors(void) {
    for (int bits = 0; bits < 256; bits++) {
        int count = 0;
        for (int k = 0; k < 8; k++)
            if (bits >> k & 1) fm_bit_positions[bits][count++] = k;
        fm_bit_count[bits] = count;
        count = 0;
        for (int k = 0; k < 4; k++)
            for (int byte = 0; byte <= (bits >> k & 1) + (bits >> (k + 4) & 1); byte++)
                fm_close_gaps[bits][count++] = 4 * k + byte;
    }
}

#ifdef FM_AVX2

/* Eight characters below U+10000, none a surrogate. */
FM_AVX2 uint8_t *fm_eight_to_utf8(__m128i units, uint8_t *out) {
    __m256i c = _mm256_cvtepu16_epi32(units);
    __m256i two = _mm256_cmpgt_epi32(c, _mm256_set1_epi32(0x7F));
    __m256i three = _mm256_cmpgt_epi32(c, _mm256_set1_epi32(0x7FF));
    __m256i bytes = _mm256_srli_epi32(c, 12) | (_mm256_slli_epi32(c, 2) & _mm256_set1_epi32(0x3F00))
                  | (_mm256_slli_epi32(c, 16) & _mm256_set1_epi32(0x3F0000)) | _mm256_set1_epi32(0x8080E0);
    bytes = _mm256_blendv_epi8(_mm256_srli_epi32(bytes, 8) | _mm256_set1_epi32(0x40), bytes, three);
    bytes = _mm256_blendv_epi8(c, bytes, two);
    unsigned twos = _mm256_movemask_ps((__m256)two), threes = _mm256_movemask_ps((__m256)three);
    unsigned low = (twos & 15) | (threes & 15) << 4, high = twos >> 4 | (threes & 0xF0);
    bytes = _mm256_shuffle_epi8(
        bytes, _mm256_set_m128i(FM_LOAD_HALF(fm_close_gaps[high]), FM_LOAD_HALF(fm_close_gaps[low])));
    _mm_storeu_si128((__m128i *)out, _mm256_castsi256_si128(bytes));
    out += 4 + __builtin_popcount(low);
    _mm_storeu_si128((__m128i *)out, _mm256_extracti128_si256(bytes, 1));
    return out + 4 + __builtin_popcount(high);
}

FM_AVX2 uint8_t *fm_to_utf8_avx2(const void *text, int width, size_t from, size_t to, uint8_t *out) {
    for (; out && from + 16 <= to; from += 16) {
        const char *at = (const char *)text + from * width;
        __builtin_prefetch(at + 2048);
        __m256i units = width == 1 ? _mm256_cvtepu8_epi16(FM_LOAD_HALF(at)) : FM_LOAD(at);
        /* Packing turns a character beyond U+FFFF into U+FFFF; both take the plain path. */
        if (width == 4) units = _mm256_permute4x64_epi64(_mm256_packus_epi32(units, FM_LOAD(at + 32)), 0xD8);
        __m128i low = _mm256_castsi256_si128(units), high = _mm256_extracti128_si256(units, 1);
        if (_mm256_testz_si256(units, _mm256_set1_epi16(~0x7F))) {
            _mm_storeu_si128((__m128i *)out, _mm_packus_epi16(low, high));
            out += 16;
        } else if (_mm256_movemask_epi8(
                       _mm256_cmpeq_epi16(units & _mm256_set1_epi16(~0x7FF), _mm256_set1_epi16((short)0xD800))
                       | _mm256_cmpeq_epi16(units, _mm256_set1_epi16(-1)))) {
            out = fm_to_utf8_plain(text, width, from, from + 16, out);
        } else {
            out = fm_eight_to_utf8(high, fm_eight_to_utf8(low, out));
        }
    }
    return out ? fm_to_utf8_plain(text, width, from, to, out) : NULL;
}

/* Relies on the table's shape: only its rows 0x0_, 0x2_ and 0x3_ are irregular. */
FM_AVX2 void fm_classify_avx2(const uint8_t *data, size_t size, const uint8_t *table, uint8_t *classes,
                              uint8_t *leads) {
    const __m256i letter = _mm256_set1_epi8(table['a']), end = _mm256_set1_epi8(table[0xFF]);
    __m256i rows[4];
    for (int row = 0; row < 4; row++) rows[row] = _mm256_broadcastsi128_si256(FM_LOAD_HALF(table + 16 * row));
    for (size_t i = 0; i < size; i += 32) {
        __m256i v = FM_LOAD(data + i), ends = _mm256_cmpeq_epi8(v, _mm256_set1_epi8(-1));
        __m256i shifted = _mm256_add_epi8(v | _mm256_set1_epi8(0x20), _mm256_set1_epi8(128 - 'a'));
        __m256i found = (_mm256_cmpgt_epi8(_mm256_set1_epi8(26 - 128), shifted) & letter) | (ends & end);
        for (int row = 0; row < 4; row++) {
            if (row == 1) continue;
            /* A byte of another row gets its top bit set, for which the shuffle gives zero. */
            __m256i column = _mm256_adds_epu8(v ^ _mm256_set1_epi8(16 * row), _mm256_set1_epi8(0x70));
            found |= _mm256_shuffle_epi8(rows[row], column);
        }
        _mm256_storeu_si256((__m256i *)(classes + i), found);
        fm_store32(leads + i / 8, _mm256_movemask_epi8(v & _mm256_add_epi8(v, v) & ~ends));
    }
}

FM_AVX2 void fm_transpose_avx2(const uint8_t *classes, size_t size, uint8_t *planes, size_t stride) {
    for (size_t i = 0; i < size; i += 32) {
        __m256i v = FM_LOAD(classes + i);
        for (int k = 7; k >= 0; k--, v = _mm256_add_epi8(v, v))
            fm_store32(planes + k * stride + i / 8, _mm256_movemask_epi8(v));
    }
}

FM_AVX2 size_t fm_positions_avx2(const uint8_t *bitmap, size_t bytes, uint32_t *out) {
    size_t count = 0;
    __m256i base = _mm256_setzero_si256();
#pragma GCC unroll 4
    for (size_t i = 0; i < bytes; i++) {
        unsigned bits = bitmap[i];
        __m256i found = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)fm_bit_positions[bits]));
        _mm256_storeu_si256((__m256i *)(out + count), found | base);
        base = _mm256_add_epi32(base, _mm256_set1_epi32(8));
        count += __builtin_popcount(bits);
    }
    return count;
}

#endif

#define fm_to_utf8(avx2, ...) FM_CHOOSE(avx2, fm_to_utf8, __VA_ARGS__)
#define fm_classify(avx2, ...) FM_CHOOSE(avx2, fm_classify, __VA_ARGS__)
#define fm_transpose(avx2, ...) FM_CHOOSE(avx2, fm_transpose, __VA_ARGS__)
#define fm_positions(avx2, ...) FM_CHOOSE(avx2, fm_positions, __VA_ARGS__)

#endif
