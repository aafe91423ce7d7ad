// bf16 as storage alone: kernels compute in float.
#pragma once

#include "core/half.h"

struct __nv_bfloat16 {
    uint16_t bits;
};

inline float __bfloat162float(__nv_bfloat16 half) {
    return bf16_to_float(half.bits);
}

inline __nv_bfloat16 __float2bfloat16_rn(float value) {
    return {bf16_from_float(value)};
}
