// Bytes for any processor.
#pragma once

#include "backends/cpu/vector/portable.h"

#include "backends/cpu/vector/bytes.h"

INLINE Mask vector_load_i8(const void *from) {
    const int8_t *bytes = from;
    return (Mask){bytes[0], bytes[1], bytes[2], bytes[3]};
}

INLINE Mask vector_load_u8(const void *from) {
    const uint8_t *bytes = from;
    return (Mask){bytes[0], bytes[1], bytes[2], bytes[3]};
}

INLINE Vector vector_permute(Vector table, Mask indices) {
    return (Vector){table[indices[0]], table[indices[1]], table[indices[2]], table[indices[3]]};
}

INLINE Mask words_dot(Words codes, Words a) {
    Mask sums = {0};
    UNROLL
    for (int shift = 0; shift < 32; shift += 8)
        sums += ((Mask)(codes << shift) >> 24) * ((Mask)(a << shift) >> 24);
    return sums;
}

INLINE Mask words_dot_nibbles(Words low, Words a_low, Words high, Words a_high) {
    return words_dot(low, a_low) + words_dot(high, a_high);
}
