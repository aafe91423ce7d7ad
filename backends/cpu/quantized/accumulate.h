// One row times rows that are quantized along the result, over the vectors of the including file. The codes
// are read once, where they lie, a few rows at a time.
#pragma once

#include "backends/cpu/quantized/decode.h"

enum {
    SUM_ROWS = 4
};

// Past the end the last row is repeated, with a factor of 0.
typedef struct {
    float factors[SUM_ROWS];
    const char *codes[SUM_ROWS];
    const float *scales[SUM_ROWS];
    const float *zero_points[SUM_ROWS]; // null in a symmetric scheme
} SumRows;

static SumRows sum_rows_from(const CodedSum *sum, int64_t first) {
    SumRows rows;
    for (int64_t i = 0; i < SUM_ROWS; i++) {
        int64_t row = min_i64(first + i, sum->depth - 1);
        rows.factors[i] = first + i < sum->depth ? sum->a[row] : 0;
        rows.codes[i] = matrix_element(&sum->b.codes, row, 0);
        rows.scales[i] = floats_of_row(&sum->b.scales, row);
        rows.zero_points[i] = sum->b.scheme->is_asymmetric ? floats_of_row(&sum->b.zero_points, row) : NULL;
    }
    return rows;
}

// The whole vectors. Only unsigned codes, and the one signed asymmetric scheme's, are `centered`.
INLINE void accumulate_as(const CodedSum *sum, int64_t first, int bits, bool is_signed, bool centered) {
    const SumRows rows = sum_rows_from(sum, first);
    const int64_t start = sum->start;
    const int64_t end = start + sum->columns / LANES * LANES;
    const int64_t length = sum->b.block;
    const int64_t ahead = SUM_ROWS * sum->b.codes.row_stride * sum->b.codes.element_size;
    float *out = sum->out;
    for (int64_t position = start, block = start / length; position < end; block++) {
        Vector factors[SUM_ROWS];
        Vector zero_points[SUM_ROWS];
        UNROLL
        for (int i = 0; i < SUM_ROWS; i++) {
            factors[i] = vector_splat(rows.factors[i] * rows.scales[i][block] * (bits == 1 ? 2.0F : 1.0F));
            zero_points[i] = vector_splat(bits == 1 ? 0.5F : centered ? rows.zero_points[i][block] : 0);
        }
        for (int64_t stop = min_i64((block + 1) * length, end); position < stop; position += LANES) {
            int64_t bit = position * bits;
            Vector total = vector_load(out + (position - start), LANES);
            UNROLL
            for (int i = 0; i < SUM_ROWS; i++) {
                const char *codes = rows.codes[i] + (bit >> 3);
                if (bit % (8 * CACHE_LINE) == 0)
                    __builtin_prefetch(codes + ahead);
                Vector values = __builtin_convertvector(
                    load_codes(codes, LANES * bits < 8 ? bit & 7 : 0, bits, is_signed), Vector);
                total = vector_fma(centered ? values - zero_points[i] : values, factors[i], total);
            }
            vector_store(out + (position - start), total, LANES);
        }
    }
}

static void accumulate_rows(const CodedSum *sum, int64_t first) {
    const SchemeTraits *scheme = sum->b.scheme;
    bool is_signed = scheme->lowest < 0;
    if (scheme->bits == 8 && !scheme->is_asymmetric)
        accumulate_as(sum, first, 8, true, false);
    else if (scheme->bits == 8 && is_signed)
        accumulate_as(sum, first, 8, true, true);
    else if (scheme->bits == 8)
        accumulate_as(sum, first, 8, false, true);
    else if (scheme->bits == 4 && is_signed)
        accumulate_as(sum, first, 4, true, false);
    else if (scheme->bits == 4)
        accumulate_as(sum, first, 4, false, true);
    else if (scheme->bits == 16 && is_signed)
        accumulate_as(sum, first, 16, true, false);
    else if (scheme->bits == 16)
        accumulate_as(sum, first, 16, false, true);
    else
        accumulate_as(sum, first, 1, false, true);
}

static void accumulate(const CodedSum *sum) {
    for (int64_t first = 0; first < sum->depth; first += SUM_ROWS)
        accumulate_rows(sum, first);
    for (int64_t column = sum->columns / LANES * LANES; column < sum->columns; column++) {
        for (int64_t row = 0; row < sum->depth; row++)
            sum->out[column] += sum->a[row] * coded_value(&sum->b, row, sum->start + column);
    }
}
