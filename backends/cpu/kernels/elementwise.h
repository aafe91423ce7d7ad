// Functions of each element or pair of elements.
#pragma once

#include "backends/cpu/kernels.h"
#include "backends/cpu/kernels/lookahead.h"
#include "backends/cpu/vector/functions.h"

enum {
    MAP_VECTORS = 4,
    MAP_STEP = MAP_VECTORS * LANES,
    // A long row that only waits for memory is walked as several streams, a piece of each in turn.
    MAP_STREAMS = 4,
    MAP_PIECE = 1024 / sizeof(Real),
    SHORTEST_STREAM = 16 * MAP_PIECE,
};

INLINE Vector map_vector(MapFunction function, const Real *x_at, const Real *y_at, const Real *z_at,
                         int64_t left) {
    const Real gelu_slope = (Real)(2 * M_2_SQRTPI * M_SQRT1_2);
    Vector x = vector_load(x_at, left);
    switch (function) {
    case MAP_COPY:
        return x;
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
        return vector_gelu(x);
    default: // (1 + tanh(u)) / 2 is sigmoid(2u)
        return vector_gated(
            x, x * vector_fma(x * x, vector_splat(gelu_slope * (Real)0.044715), vector_splat(gelu_slope)));
    }
}

typedef struct {
    Real *out;
    const Real *x;
    const Real *y;
    const Real *z;
} MapRows;

// Several vectors before any store, so that their long chains can overlap.
INLINE void map_step(MapFunction function, MapRows rows, int64_t first, int64_t lead, bool streams) {
    Vector results[MAP_VECTORS];
    UNROLL
    for (int64_t i = 0; i < MAP_VECTORS; i++) {
        int64_t at = first + i * LANES;
        if (i * VECTOR_BYTES % CACHE_LINE == 0) {
            prefetch_to_second_cache((const char *)(rows.x + at) + lead);
            if (function != MAP_COPY && function <= MAP_MUL_ADD)
                prefetch_to_second_cache((const char *)(rows.y + at) + lead);
        }
        results[i] = map_vector(function, rows.x + at, rows.y + at, rows.z + at, LANES);
    }
    UNROLL
    for (int64_t i = 0; i < MAP_VECTORS; i++)
        vector_store_onward(rows.out + first + i * LANES, results[i], LANES, streams);
}

INLINE void map_as(MapFunction function, MapRows rows, int64_t count, bool streams) {
    bool is_long = !FETCHES_FAR && streams && function < MAP_SILU && count >= MAP_STREAMS * SHORTEST_STREAM;
    int64_t parts = is_long ? MAP_STREAMS : 1;
    int64_t length = is_long ? count / (MAP_STREAMS * MAP_PIECE) * MAP_PIECE : count / MAP_STEP * MAP_STEP;
    int64_t piece = is_long ? MAP_PIECE : length;
    int64_t lead = is_long ? 0 : ONWARD_LEAD; // several streams are best left to the processor
    for (int64_t offset = 0; offset < length; offset += piece) {
        for (int64_t start = offset; start < parts * length; start += length) {
            for (int64_t i = start; i < start + piece; i += MAP_STEP)
                map_step(function, rows, i, lead, streams);
        }
    }
    for (int64_t i = parts * length; i < count; i += LANES)
        vector_store(rows.out + i, map_vector(function, rows.x + i, rows.y + i, rows.z + i, count - i),
                     count - i);
}

INTERLEAVED static void map(MapFunction function, void *out, const void *const inputs[3], int64_t count,
                            bool streams) {
    MapRows rows = {out, inputs[0], inputs[1] ? inputs[1] : inputs[0], inputs[2] ? inputs[2] : inputs[0]};
    streams &= is_vector_aligned(out);
    // Unrolling makes a loop for each function, in which it is a constant. So is `streams`, or the scheduler
    // would move the prefetch of the results above its test, and read all of them from memory.
    UNROLL
    for (int candidate = MAP_COPY; candidate < MAP_FUNCTION_COUNT; candidate++) {
        if (function == (MapFunction)candidate && streams)
            map_as((MapFunction)candidate, rows, count, true);
        else if (function == (MapFunction)candidate)
            map_as((MapFunction)candidate, rows, count, false);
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
