// Bytes for AVX-512, with VNNI if the including file is compiled for it.
#pragma once

#include "backends/cpu/vector/avx512.h"

#include "backends/cpu/vector/bytes.h"

INLINE Mask vector_load_i8(const void *from) {
    return (Mask)_mm512_cvtepi8_epi32(_mm_loadu_si128(from));
}

INLINE Mask vector_load_u8(const void *from) {
    return (Mask)_mm512_cvtepu8_epi32(_mm_loadu_si128(from));
}

INLINE Vector vector_permute(Vector table, Mask indices) {
    return _mm512_permutexvar_ps((__m512i)indices, table);
}

#ifdef __AVX512VNNI__

INLINE Mask add_byte_products(Mask sums, Words unsigned_bytes, Words signed_bytes) {
    return (Mask)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)unsigned_bytes, (__m512i)signed_bytes);
}

// Adding 128 makes the codes unsigned. What that adds to the sums is the same for all codes that meet this
// `a`.
INLINE Mask words_dot(Words codes, Words a) {
    Words offsets = (Words){0} + 0x80808080;
    return add_byte_products(-add_byte_products((Mask){0}, offsets, a), codes ^ offsets, a);
}

INLINE Mask words_dot_nibbles(Words low, Words a_low, Words high, Words a_high) {
    return add_byte_products(add_byte_products((Mask){0}, low, a_low), high, a_high);
}

#else

INLINE Mask add_halves_of_words(__m512i pairs) {
    return (Mask)_mm512_madd_epi16(pairs, _mm512_set1_epi16(1));
}

// The instruction takes one unsigned factor, and saturates pairs at 16 bits; magnitudes up to 128 stay below.
INLINE Mask words_dot(Words codes, Words a) {
    __mmask64 negative = _mm512_movepi8_mask((__m512i)codes);
    __m512i signed_a = _mm512_mask_sub_epi8((__m512i)a, negative, _mm512_setzero_si512(), (__m512i)a);
    return add_halves_of_words(_mm512_maddubs_epi16(_mm512_abs_epi8((__m512i)codes), signed_a));
}

INLINE Mask words_dot_nibbles(Words low, Words a_low, Words high, Words a_high) {
    return add_halves_of_words(_mm512_add_epi16(_mm512_maddubs_epi16((__m512i)low, (__m512i)a_low),
                                                _mm512_maddubs_epi16((__m512i)high, (__m512i)a_high)));
}

#endif
