// The passes over a row that sums, norms and softmax are made of. Sums are kept in vectors only over a short
// run, and the runs are added in f64, so that their error does not grow with the row.
#pragma once

#include "backends/cpu/kernels.h"
#include "backends/cpu/kernels/lookahead.h"
#include "backends/cpu/vector/functions.h"

enum {
    CHAINS = 4, // independent accumulators, which hide the latency of an addition
    STRETCH = CHAINS * LANES,
    RUN = 32 * STRETCH,
};

INLINE double largest(const Real *x, int64_t count, bool magnitudes) {
    Vector highest[CHAINS];
    UNROLL
    for (int chain = 0; chain < CHAINS; chain++)
        highest[chain] = vector_splat(-INFINITY);
    int64_t i = 0;
    for (; i + STRETCH <= count; i += STRETCH) {
        UNROLL
        for (int64_t chain = 0; chain < CHAINS; chain++) {
            Vector value = vector_load(x + i + chain * LANES, LANES);
            highest[chain] = vector_max(magnitudes ? vector_abs(value) : value, highest[chain]);
        }
    }
    Vector all = vector_max(vector_max(highest[0], highest[1]), vector_max(highest[2], highest[3]));
    for (; i < count; i += LANES) {
        Vector value = vector_load(x + i, count - i);
        all = vector_max(vector_keep(magnitudes ? vector_abs(value) : value, count - i, -INFINITY), all);
    }
    return vector_largest(all);
}

static double maximum(const void *x, int64_t count) {
    return largest(x, count, false);
}

static double largest_magnitude(const void *x, int64_t count) {
    return largest(x, count, true);
}

INLINE Vector centered(Vector x, Centering centering) {
    return vector_fma(x, vector_splat((Real)centering.prescale), vector_splat((Real)-centering.center));
}

// A null centering leaves the elements as they are.
INLINE Moments moments_of_run(const Real *x, const Centering *centering, int64_t count) {
    Vector sums[CHAINS];
    Vector squares[CHAINS];
    UNROLL
    for (int chain = 0; chain < CHAINS; chain++)
        sums[chain] = squares[chain] = vector_splat(0);
    int64_t i = 0;
    for (; i + STRETCH <= count; i += STRETCH) {
        UNROLL
        for (int64_t chain = 0; chain < CHAINS; chain++) {
            Vector value = vector_load(x + i + chain * LANES, LANES);
            value = centering ? centered(value, *centering) : value;
            sums[chain] += value;
            squares[chain] = vector_fma(value, value, squares[chain]);
        }
    }
    for (; i < count; i += LANES) {
        Vector value = vector_load(x + i, count - i);
        value = centering ? vector_keep(centered(value, *centering), count - i, 0) : value;
        sums[0] += value;
        squares[0] = vector_fma(value, value, squares[0]);
    }
    return (Moments){vector_sum((sums[0] + sums[1]) + (sums[2] + sums[3])),
                     vector_sum((squares[0] + squares[1]) + (squares[2] + squares[3]))};
}

static double sum(const void *x, int64_t count) {
    double total = 0;
    for (int64_t i = 0; i < count; i += RUN)
        total += moments_of_run((const Real *)x + i, NULL, min_i64(count - i, RUN)).sum;
    return total;
}

static Moments moments(const void *x, Centering centering, int64_t count) {
    Moments total = {0};
    for (int64_t i = 0; i < count; i += RUN) {
        Moments run = moments_of_run((const Real *)x + i, &centering, min_i64(count - i, RUN));
        total.sum += run.sum;
        total.squares += run.squares;
    }
    return total;
}

static void normalize(void *out, const void *x, const Normalization *normalization, int64_t count) {
    const Normalization given = *normalization;
    bool streams = given.streams && is_vector_aligned(out);
    for (int64_t i = 0; i < count; i += LANES) {
        int64_t left = count - i;
        prefetch_following_row(x, i, count);
        Vector value = centered(vector_load((const Real *)x + i, left), given.centering);
        value = (value - (Real)given.residual) * (Real)given.factor;
        Vector weight = vector_load((const Real *)given.weight + i, left);
        value = given.bias ? vector_fma(value, weight, vector_load((const Real *)given.bias + i, left))
                           : value * weight;
        vector_store_onward((Real *)out + i, value, left, streams);
    }
}

INTERLEAVED static double exponentiate(void *out, const void *x, double shift, int64_t count) {
    const Real *from = x;
    Real *to = out;
    double total = 0;
    for (int64_t i = 0; i < count;) {
        Vector sums = vector_splat(0);
        int64_t stop = min_i64(i + RUN, count);
        for (; i + STRETCH <= stop; i += STRETCH) {
            Vector values[CHAINS];
            UNROLL
            for (int64_t chain = 0; chain < CHAINS; chain++) {
                if (chain * VECTOR_BYTES % CACHE_LINE == 0) {
                    prefetch_following_row(from, i + chain * LANES, count);
                    prefetch_onward(to + i + chain * LANES);
                }
                values[chain] = vector_exp(vector_load(from + i + chain * LANES, LANES) - (Real)shift);
            }
            UNROLL
            for (int64_t chain = 0; chain < CHAINS; chain++)
                vector_store(to + i + chain * LANES, values[chain], LANES);
            sums += (values[0] + values[1]) + (values[2] + values[3]);
        }
        for (; i < stop; i += LANES) {
            Vector value = vector_exp(vector_load(from + i, count - i) - (Real)shift);
            vector_store(to + i, value, count - i);
            sums += vector_keep(value, count - i, 0);
        }
        total += vector_sum(sums);
    }
    return total;
}
