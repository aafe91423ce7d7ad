// How a quantized row is coded, for shaders and for cutting work.
#pragma once

#include "backends/webgpu/work.h"

// Laid out as in shaders/coding.wgsl. Among uniforms a struct starts on 16 bytes, and is padded to that.
typedef struct {
    _Alignas(QUAD_BYTES) uint32_t bits;
    uint32_t packing_shift;
    uint32_t block;
    float lowest;
    float highest;
} Coding;

static inline Coding coding_of(int64_t scheme, int64_t block) {
    const SchemeTraits *traits = scheme_traits((Scheme)scheme);
    // No piece of a row is longer than the largest block here.
    return (Coding){(uint32_t)traits->bits, (uint32_t)__builtin_ctzll((uint64_t)scheme_packing(traits)),
                    (uint32_t)min_i64(block, (int64_t)1 << 31), (float)traits->lowest,
                    (float)traits->highest};
}

// The zero points are the operand after the scales.
static inline void work_set_coding(Work *work, int codes, int scales, int64_t scheme, int64_t block) {
    work->units[codes][LAUNCH_RANK - 1] = scheme_packing(scheme_traits((Scheme)scheme));
    work->units[scales][LAUNCH_RANK - 1] = work->units[scales + 1][LAUNCH_RANK - 1] = block;
}
