// Functions of each element or pair of elements.
#pragma once

#include "backends/cpu/kernels.h"
#include "backends/cpu/vector/functions.h"

enum {
    MAP_VECTORS = 4
};

INLINE Vector map_vector(MapFunction function, const Real *x_at, const Real *y_at, const Real *z_at,
                         int64_t left) {
    const Real gelu_slope = (Real)(2 * M_2_SQRTPI * M_SQRT1_2);
    Vector x = vector_load(x_at, left);
    switch (function) {
    case MAP_ADD:
        return x + vector_load(y_at, left);
    case MAP_SUB:
        return x - vector_load(y_at, left);
    case MAP_MUL:
        return x * vector_load(y_at, left);
    case MAP_DIV:
        return x / vector_load(y_at, left);
    case MAP_MUL_ADD:
        return vector_fma(x, vector_load(y_at, left), vector_load(z_at, left));
    case MAP_RELU:
        return vector_select(x < 0, vector_splat(0), x);
    case MAP_SILU:
        return vector_gated(x, x);
    case MAP_GELU:
        return x * vector_normal_cdf(x);
    default: // (1 + tanh(u)) / 2 is sigmoid(2u)
        return vector_gated(
            x, x * vector_fma(x * x, vector_splat(gelu_slope * (Real)0.044715), vector_splat(gelu_slope)));
    }
}

INLINE void map_as(MapFunction function, Real *out, const void *const inputs[3], int64_t count,
                   bool streams) {
    const Real *x = inputs[0];
    const Real *y = inputs[1] ? inputs[1] : x;
    const Real *z = inputs[2] ? inputs[2] : x;
    int64_t i = 0;
    // Several vectors before any store, so that their long chains can overlap.
    for (; i + MAP_VECTORS * LANES <= count; i += MAP_VECTORS * LANES) {
        Vector results[MAP_VECTORS];
        UNROLL
        for (int64_t j = 0; j < MAP_VECTORS; j++) {
            int64_t at = i + j * LANES;
            if (j * VECTOR_BYTES % CACHE_LINE == 0) {
                prefetch_onward(x + at);
                if (function <= MAP_MUL_ADD)
                    prefetch_onward(y + at);
            }
            results[j] = map_vector(function, x + at, y + at, z + at, LANES);
        }
        UNROLL
        for (int64_t j = 0; j < MAP_VECTORS; j++)
            vector_store_onward(out + i + j * LANES, results[j], LANES, streams);
    }
    for (; i < count; i += LANES)
        vector_store(out + i, map_vector(function, x + i, y + i, z + i, count - i), count - i);
}

INTERLEAVED static void map(MapFunction function, void *out, const void *const inputs[3], int64_t count,
                            bool streams) {
    streams &= is_vector_aligned(out);
    // Unrolling makes a loop for each function, in which it is a constant.
    UNROLL
    for (int candidate = MAP_ADD; candidate < MAP_FUNCTION_COUNT; candidate++) {
        if (function == (MapFunction)candidate)
            map_as((MapFunction)candidate, out, inputs, count, streams);
    }
}

static void scale(void *out, const void *x, double factor, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES)
        vector_store((Real *)out + i, vector_load((const Real *)x + i, count - i) * (Real)factor, count - i);
}

static void stream_scaled(void *out, const void *x, double factor, int64_t count) {
    int64_t i = 0;
    for (; is_vector_aligned(out) && i + LANES <= count; i += LANES)
        vector_stream((Real *)out + i, vector_load((const Real *)x + i, LANES) * (Real)factor);
    scale((Real *)out + i, (const Real *)x + i, factor, count - i);
}

// Plain loops, which the compiler vectorises.
static void rotate(const Rotation *rotation) {
    const Real *restrict cosines = rotation->cosines;
    const Real *restrict sines = rotation->sines;
    Real *first = rotation->first;
    Real *second = rotation->second;
    if (rotation->interleaved) {
        for (int64_t i = 0; i < rotation->pairs; i++) {
            Real x = first[2 * i];
            Real y = first[2 * i + 1];
            first[2 * i] = x * cosines[i] - y * sines[i];
            first[2 * i + 1] = x * sines[i] + y * cosines[i];
        }
        return;
    }
    for (int64_t i = 0; i < rotation->pairs; i++) {
        Real x = first[i];
        Real y = second[i];
        first[i] = x * cosines[i] - y * sines[i];
        second[i] = x * sines[i] + y * cosines[i];
    }
}
