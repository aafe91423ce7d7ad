// What the kernels of quantization need of an instruction set, beside its f32 vectors. A word is a lane's 32
// bits.
#pragma once

#include "backends/cpu/vector/common.h"

// These load LANES bytes.
INLINE Mask vector_load_i8(const void *from);
INLINE Mask vector_load_u8(const void *from);

// Lane i is table[indices[i]].
INLINE Vector vector_permute(Vector table, Mask indices);

// In each word, the sum of the four products of signed bytes. No byte of `a` is -128.
INLINE Mask words_dot(Words codes, Words a);

// The same for two pairs at once, whose codes are bytes from 0 to 15.
INLINE Mask words_dot_nibbles(Words low, Words a_low, Words high, Words a_high);
