/* Steps through the plain ASCII in a JSON string, with the vectors that every x86-64 and Arm processor has. */
#ifndef FLAKEMILL_PLAIN_BYTES_H
#define FLAKEMILL_PLAIN_BYTES_H

#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "flakemill's core needs a little-endian processor"
#endif

#define FM_STRIDE 16

typedef int8_t fm_bytes __attribute__((vector_size(FM_STRIDE)));

/* How many of the next 16 bytes come before a quote, a backslash, a control or a byte beyond ASCII. */
static inline int fm_plain_bytes(const uint8_t *at) {
    fm_bytes v;
    memcpy(&v, at, sizeof v);
    fm_bytes stops = (v < 0x20) | (v == '"') | (v == '\\'); /* as signed bytes, those beyond ASCII are less */
    uint64_t halves[2];
    memcpy(halves, &stops, sizeof halves);
    if (!(halves[0] | halves[1])) return FM_STRIDE; /* a branch, so that the next load need not wait */
    return halves[0] ? __builtin_ctzll(halves[0]) / 8 : 8 + __builtin_ctzll(halves[1]) / 8;
}

/* Copies 16 bytes to units of `width` bytes each. GCC 14 would make a plain loop of this byte by byte. */
static inline void fm_widen(const uint8_t *at, void *out, int width) {
    typedef uint8_t narrow __attribute__((vector_size(FM_STRIDE)));
    typedef uint16_t middle __attribute__((vector_size(2 * FM_STRIDE)));
    typedef uint32_t wide __attribute__((vector_size(4 * FM_STRIDE)));
    narrow bytes;
    memcpy(&bytes, at, sizeof bytes);
    middle pairs = __builtin_convertvector(bytes, middle);
    wide fours = __builtin_convertvector(pairs, wide);
    if (width == 1) memcpy(out, &bytes, sizeof bytes);
    if (width == 2) memcpy(out, &pairs, sizeof pairs);
    if (width == 4) memcpy(out, &fours, sizeof fours);
}

#endif
