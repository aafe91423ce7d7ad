// Bytes for AVX2.
#pragma once

#include "backends/cpu/vector/avx2.h"

#include "backends/cpu/vector/bytes.h"

INLINE Mask vector_load_i8(const void *from) {
    return (Mask)_mm256_cvtepi8_epi32(_mm_loadl_epi64(from));
}

INLINE Mask vector_load_u8(const void *from) {
    return (Mask)_mm256_cvtepu8_epi32(_mm_loadl_epi64(from));
}

INLINE Vector vector_permute(Vector table, Mask indices) {
    return _mm256_permutevar8x32_ps(table, (__m256i)indices);
}

INLINE Mask add_halves_of_words(__m256i pairs) {
    return (Mask)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

// The instruction takes one unsigned factor, and saturates pairs at 16 bits; magnitudes up to 128 stay below.
INLINE Mask words_dot(Words codes, Words a) {
    __m256i signed_a = _mm256_sign_epi8((__m256i)a, (__m256i)codes);
    return add_halves_of_words(_mm256_maddubs_epi16(_mm256_abs_epi8((__m256i)codes), signed_a));
}

INLINE Mask words_dot_nibbles(Words low, Words a_low, Words high, Words a_high) {
    return add_halves_of_words(_mm256_add_epi16(_mm256_maddubs_epi16((__m256i)low, (__m256i)a_low),
                                                _mm256_maddubs_epi16((__m256i)high, (__m256i)a_high)));
}
