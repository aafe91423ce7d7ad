// What attention does to a tile of scores between its two products.
#pragma once

#include "backends/cpu/kernels/convert.h"
#include "backends/cpu/vector/functions.h"

static void cap(void *scores, double softcap, int64_t count) {
    Real *x = scores;
    for (int64_t i = 0; i < count; i += LANES) {
        Vector value = vector_tanh(vector_load(x + i, count - i) / (Real)softcap) * (Real)softcap;
        vector_store(x + i, value, count - i);
    }
}

// On words, where the compiler vectorises the choice.
static bool load_flags(Word *restrict out, const uint8_t *restrict flags, int64_t count) {
    const Word hidden = ((Words)vector_splat(-INFINITY))[0];
    uint8_t any = 0;
    for (int64_t i = 0; i < count; i++) {
        Word bits = flags[i] ? 0 : hidden;
        memcpy(&out[i], &bits, sizeof bits);
        any |= flags[i];
    }
    return any;
}

static bool load_mask(void *out, const Matrix *mask, int64_t count) {
    if (matrix_has_rows_of(mask, DTYPE_BOOL))
        return load_flags(out, (const uint8_t *)mask->address, count);
    convert(&(Matrix){out, REAL_DTYPE, sizeof(Real), 0, 1}, mask, 1, count);
    Real *values = out;
    Vector shown = vector_splat(0);
    for (int64_t i = 0; i < count; i += LANES) {
        Vector value = vector_load(values + i, count - i);
        if (mask->dtype == DTYPE_BOOL) {
            value = vector_select(value == 0, vector_splat(-INFINITY), vector_splat(0));
            vector_store(values + i, value, count - i);
        }
        shown = vector_select(vector_keep(value, count - i, -INFINITY) == -INFINITY, shown, vector_splat(1));
    }
    return vector_largest(shown) > 0;
}

static void apply_mask(void *scores, const void *mask, int64_t count) {
    Real *x = scores;
    for (int64_t i = 0; i < count; i += LANES) {
        Vector added = vector_load((const Real *)mask + i, count - i);
        Vector value = vector_select(added == -INFINITY, added, vector_load(x + i, count - i) + added);
        vector_store(x + i, value, count - i);
    }
}

// Each lane is a query, so nothing is reduced across lanes.
INLINE void softmax_step_of_width(const SoftmaxStep *given, int64_t first, int vectors) {
    const SoftmaxStep step = *given;
    Real *scores = (Real *)step.scores + first;
    Real *highest = (Real *)step.highest + first;
    Real *totals = (Real *)step.totals + first;
    Vector shifts[TILE_VECTORS];
    Vector decays[TILE_VECTORS];
    Vector sums[TILE_VECTORS];

    UNROLL
    for (int64_t i = 0; i < vectors; i++)
        shifts[i] = vector_load(highest + i * LANES, LANES);
    for (int64_t key = 0; key < step.keys; key++) {
        UNROLL
        for (int64_t i = 0; i < vectors; i++)
            shifts[i] = vector_max(vector_load(scores + key * step.width + i * LANES, LANES), shifts[i]);
    }
    UNROLL
    for (int64_t i = 0; i < vectors; i++) {
        Vector before = vector_load(highest + i * LANES, LANES);
        vector_store(highest + i * LANES, shifts[i], LANES);
        shifts[i] = vector_select(shifts[i] == -INFINITY, vector_splat(0), shifts[i]);
        decays[i] = vector_exp(before - shifts[i]);
        sums[i] = vector_splat(0);
    }

    for (int64_t key = 0; key < step.keys; key++) {
        Real *row = scores + key * step.width;
        Vector weights[TILE_VECTORS];
        UNROLL
        for (int64_t i = 0; i < vectors; i++)
            weights[i] = vector_exp(vector_load(row + i * LANES, LANES) - shifts[i]);
        UNROLL
        for (int64_t i = 0; i < vectors; i++) {
            vector_store(row + i * LANES, weights[i], LANES);
            sums[i] += weights[i];
        }
    }
    UNROLL
    for (int64_t i = 0; i < vectors; i++) {
        Vector total = vector_fma(vector_load(totals + i * LANES, LANES), decays[i], sums[i]);
        vector_store(totals + i * LANES, total, LANES);
    }
    for (int64_t feature = 0; feature < step.features; feature++) {
        UNROLL
        for (int64_t i = 0; i < vectors; i++) {
            Real *at = (Real *)step.out + feature * step.width + first + i * LANES;
            vector_store(at, vector_load(at, LANES) * decays[i], LANES);
        }
    }
}

static void softmax_step(const SoftmaxStep *step) {
    if (step->width == (int64_t)TILE_VECTORS * LANES) {
        softmax_step_of_width(step, 0, TILE_VECTORS);
        return;
    }
    for (int64_t first = 0; first < step->width; first += LANES)
        softmax_step_of_width(step, first, 1);
}
