// Integer helpers for sizes and offsets.
#pragma once

#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline int64_t min_i64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t max_i64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t clamp_i64(int64_t value, int64_t low, int64_t high) {
    return min_i64(max_i64(value, low), high);
}

// For value >= 0 and divisor > 0.
static inline int64_t divide_up(int64_t value, int64_t divisor) {
    return value / divisor + (value % divisor != 0);
}

static inline int64_t round_up(int64_t value, int64_t multiple) {
    return divide_up(value, multiple) * multiple;
}

static inline int64_t greatest_common_divisor(int64_t a, int64_t b) {
    while (b != 0) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

// For positive numbers; saturates at INT64_MAX.
static inline int64_t least_common_multiple(int64_t a, int64_t b) {
    if (a == 1 || b == 1) // the common case, and divisions are slow
        return a * b;
    int64_t multiple = 0;
    return __builtin_mul_overflow(a / greatest_common_divisor(a, b), b, &multiple) ? INT64_MAX : multiple;
}

// For numbers that are not negative; saturates at INT64_MAX.
static inline int64_t add_saturating(int64_t a, int64_t b) {
    return a > INT64_MAX - b ? INT64_MAX : a + b;
}
