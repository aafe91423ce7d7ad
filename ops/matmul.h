// What matmul shares with the matmul that has a quantized factor.
#pragma once

#include "ops/op.h"

enum {
    MATMUL_INPUT_A,
    MATMUL_INPUT_B,
    MATMUL_INPUT_BIAS
};
enum {
    MATMUL_TRANSPOSE_A,
    MATMUL_TRANSPOSE_B,
    MATMUL_ALPHA,
    MATMUL_OUT_DTYPE,
    MATMUL_PRECISION,
    MATMUL_SPLIT
};

extern const Op op_matmul;
