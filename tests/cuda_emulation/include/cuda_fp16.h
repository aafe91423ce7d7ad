// f16 as storage alone: kernels compute in float.
#pragma once

#include "core/half.h"

struct __half {
    uint16_t bits;
};

inline float __half2float(__half half) {
    return f16_to_float(half.bits);
}

inline __half __float2half_rn(float value) {
    return {f16_from_float(value)};
}

inline __half __double2half(double value) {
    return __float2half_rn(float_toward_half(value));
}
