// Portable conversions between f32 and the 16-bit floats. Narrowing rounds to nearest even.
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline uint32_t float_to_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float bf16_to_float(uint16_t half) {
    return float_from_bits((uint32_t)half << 16);
}

static inline uint16_t bf16_from_float(float value) {
    uint32_t bits = float_to_bits(value);
    if (value != value)
        return (uint16_t)(bits >> 16 | 0x40); // rounding could carry a NaN into infinity
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline float f16_to_float(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16;
    uint32_t magnitude = half & 0x7fffU;
    if (magnitude >= 0x7c00)
        return float_from_bits(sign | 0x7f800000 | magnitude << 13);
    if (magnitude < 0x400)
        return float_from_bits(sign | float_to_bits((float)magnitude * 0x1p-24F));
    return float_from_bits(sign | ((magnitude << 13) + (112U << 23)));
}

static inline uint16_t f16_from_float(float value) {
    uint32_t sign = float_to_bits(value) >> 16 & 0x8000;
    uint32_t magnitude = float_to_bits(value) & 0x7fffffff;
    if (magnitude > 0x7f800000)
        return (uint16_t)(sign | 0x7e00);
    if (magnitude >= float_to_bits(65520.0F))
        return (uint16_t)(sign | 0x7c00);
    if (magnitude < float_to_bits(0x1p-14F)) {
        // Floats near 0.5 are as far apart as subnormal halves, so the addition does the rounding.
        return (uint16_t)(sign | (float_to_bits(float_from_bits(magnitude) + 0.5F) - float_to_bits(0.5F)));
    }
    return (uint16_t)(sign | (magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13);
}

// Narrows to f32 by rounding to odd, so that narrowing the result to a half rounds as if only once.
static inline float float_toward_half(double value) {
    float rounded = (float)value;
    if ((double)rounded == value || value != value)
        return rounded;
    uint32_t bits = float_to_bits(rounded);
    if (fabs((double)rounded) > fabs(value))
        bits--;
    return float_from_bits(bits | 1);
}
