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
    uint64_t halves[2];
    memcpy(&v, at, sizeof v);
    fm_bytes stops = (v < 0x20) | (v == '"') | (v == '\\'); /* as signed bytes, those beyond ASCII are less */
    memcpy(halves, &stops, sizeof halves);
    if (!(halves[0] | halves[1])) return FM_STRIDE;
    return halves[0] ? __builtin_ctzll(halves[0]) / 8 : 8 + __builtin_ctzll(halves[1]) / 8;
}

/* Copies 16 bytes to units of `width` bytes each. */
static inline void fm_widen(const uint8_t *restrict at, void *restrict out, int width) {
    uint8_t bytes[FM_STRIDE];
    memcpy(bytes, at, sizeof bytes);
    for (int i = 0; i < FM_STRIDE; i++) {
        if (width == 1) ((uint8_t *)out)[i] = bytes[i];
        if (width == 2) ((uint16_t *)out)[i] = bytes[i];
        if (width == 4) ((uint32_t *)out)[i] = bytes[i];
    }
}

#endif
