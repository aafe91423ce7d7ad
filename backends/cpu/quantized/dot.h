// One row times quantized rows, over the vectors of the including file.
//
// A span is one vector of codes, as they lie. Each of its lanes is a word of neighbouring codes with one
// scale. The row is first rearranged to match, so that codes never have to change lanes.
#pragma once

#include "backends/cpu/kernels/lookahead.h"
#include "backends/cpu/quantized/decode.h"
#include "backends/cpu/quantized/encode.h"

enum {
    DOT_COLUMNS = 4,
};

typedef enum {
    DOT_WIDENED,        // in f32: int8, of which each span lies in one block
    DOT_SIGNED_NIBBLES, // in f32: int4
    DOT_SHIFTED,        // in f32: any symmetric scheme but the binary one
    DOT_CENTERED,       // in f32: any scheme
    DOT_BYTES,          // in integers, as are those below: symmetric
    DOT_NIBBLES,
    DOT_CENTERED_BYTES, // asymmetric
    DOT_CENTERED_NIBBLES,
} DotMethod;

INLINE bool takes_zero_points(DotMethod method) {
    return method == DOT_CENTERED || method >= DOT_CENTERED_BYTES;
}

INLINE bool takes_unsigned_nibbles(DotMethod method) {
    return method == DOT_NIBBLES || method == DOT_CENTERED_NIBBLES;
}

// What the row has for one span.
typedef struct {
    Mask blocks; // of each lane, from the one in which the product starts
    // In f32, the factors of each code of the words, or the row as it is for DOT_WIDENED. In integers, the
    // lanes' scales, the sums of their bytes, and the bytes for the low nibbles, or whole bytes, and for the
    // high ones.
    Vector parts[];
} Span;

enum {
    PART_SCALES,
    PART_SUMS,
    PART_LOW,
    PART_HIGH,
    INTEGER_PARTS
};

typedef struct {
    const CodedDot *dot;
    int bits;
    int64_t per_word;
    int64_t span_size;   // in scratch, in bytes
    int64_t bytes;       // of a row's codes
    int64_t blocks;      // that those lie in
    int64_t inner_bytes; // of the whole spans that are not near the last block
    int64_t codes_lead;  // bytes from what is read to what is prefetched
    int64_t scales_lead;
    bool has_one_block_per_span;
    Word flip;        // makes the codes signed, or unsigned if the method takes them so
    float zero_point; // of such codes, added to that of their block
    float factor;
} DotPlan;

// Quantizes each lane's factors with a scale of its own.
static void round_factors(const Vector *factors, int64_t per_word, Span *span) {
    Vector largest = {0};
    Vector poison = {0};
    for (int64_t i = 0; i < per_word; i++) {
        largest = vector_max(vector_abs(factors[i]), largest);
        poison += factors[i] * 0;
    }
    Vector scales = vector_max(largest / 127, vector_splat(FLT_MIN));
    Mask sums = {0}; // of the bytes as stored, so that they stay small even where a factor is not finite
    Words bytes[2] = {{0}, {0}};
    for (int64_t i = 0, groups = per_word / 4; i < per_word; i++) {
        Vector shifted = factors[i] / scales + rounder;
        sums += (Mask)((Words)shifted << 24) >> 24;
        bytes[i % groups] |= ((Words)shifted & 0xff) << (int)(i / groups * 8);
    }
    span->parts[PART_SCALES] = scales + poison;
    span->parts[PART_SUMS] = (Vector)sums;
    span->parts[PART_LOW] = (Vector)bytes[0];
    span->parts[PART_HIGH] = (Vector)bytes[1];
}

static void prepare_spans(const DotPlan *plan, DotMethod method) {
    const CodedDot *dot = plan->dot;
    int64_t per_word = plan->per_word;
    int64_t block = 0;
    int64_t block_end = dot->b.block - dot->start % dot->b.block;
    char *address = dot->scratch;
    for (int64_t first = 0; first < dot->depth; first += LANES * per_word, address += plan->span_size) {
        Span *span = (Span *)address;
        Vector staged[8];
        float *factors = (float *)(dot->in_integers ? staged : span->parts);
        for (int64_t lane = 0; lane < LANES; lane++) {
            int64_t position = first + lane * per_word;
            if (position >= block_end && position < dot->depth) {
                block++;
                block_end += dot->b.block;
            }
            span->blocks[lane] = (SignedWord)block;
            for (int64_t i = 0; i < per_word; i++)
                factors[method == DOT_WIDENED ? lane * per_word + i : i * LANES + lane] =
                    position + i < dot->depth ? dot->a[position + i] : 0;
        }
        if (dot->in_integers)
            round_factors(staged, per_word, span);
    }
}

typedef struct {
    const char *codes[DOT_COLUMNS];
    const float *scales[DOT_COLUMNS];
    const float *zero_points[DOT_COLUMNS]; // null in a symmetric scheme
} DotColumns;

// For each lane, its block's scale or zero point. `is_blocked` if a span has several, and `is_last` if it may
// be less than a vector of blocks from the row's end.
INLINE Vector load_by_block(const DotPlan *plan, const Span *span, const float *values, bool is_blocked,
                            bool is_last) {
    int64_t first = span->blocks[0];
    if (!is_blocked)
        return vector_splat(values[first]);
    return vector_permute(vector_load(values + first, is_last ? plan->blocks - first : LANES),
                          span->blocks - span->blocks[0]);
}

INLINE void prefetch_by_block(const DotPlan *plan, const Span *span, const float *values, bool is_blocked) {
    if (is_blocked)
        prefetch_to_second_cache((const char *)(values + span->blocks[0]) + plan->scales_lead);
}

INLINE Vector multiply_widened(const Span *span, const char *codes) {
    Vector sums = __builtin_convertvector(vector_load_i8(codes), Vector) * span->parts[0];
    UNROLL
    for (int i = 1; i < 4; i++)
        sums = vector_fma(__builtin_convertvector(vector_load_i8(codes + i * LANES), Vector), span->parts[i],
                          sums);
    return sums;
}

// Takes the codes off the top of the words.
INLINE void multiply_shifted(const DotPlan *plan, const Span *span, Words *words, const Vector *zero_points,
                             Vector *sums) {
    const Mask bits = (Mask){0} + plan->bits;
    for (int64_t i = plan->per_word - 1; i >= 0; i--) {
        UNROLL
        for (int column = 0; column < DOT_COLUMNS; column++) {
            Vector codes = __builtin_convertvector((Mask)words[column] >> (32 - bits), Vector);
            words[column] <<= (Words)bits;
            sums[column] =
                vector_fma(zero_points ? codes - zero_points[column] : codes, span->parts[i], sums[column]);
        }
    }
}

// One code of each word. Sixteen lanes hold the value of every code, and a permutation looks only at the
// low bits of its indices.
INLINE Vector signed_nibbles(Words words, int nibble) {
    if (LANES == 16)
        return vector_permute(__builtin_convertvector((Mask)((Words)lane_numbers() << 28) >> 28, Vector),
                              (Mask)(words >> 4 * nibble));
    return __builtin_convertvector((Mask)(words << (28 - 4 * nibble)) >> 28, Vector);
}

INLINE Vector multiply_signed_nibbles(const Span *span, Words words) {
    Vector sums = signed_nibbles(words, 0) * span->parts[0];
    UNROLL
    for (int i = 1; i < 8; i++)
        sums = vector_fma(signed_nibbles(words, i), span->parts[i], sums);
    return sums;
}

// Without the row's scales.
INLINE Vector multiply_integers(const Span *span, Words words, Vector zero_points, DotMethod method) {
    Words low = (Words)span->parts[PART_LOW];
    Mask sums = takes_unsigned_nibbles(method)
                    ? words_dot_nibbles(words & 0x0f0f0f0f, low, words >> 4 & 0x0f0f0f0f,
                                        (Words)span->parts[PART_HIGH])
                    : words_dot(words, low);
    Mask row_sums = (Mask)span->parts[PART_SUMS];
    if (method == DOT_NIBBLES)
        sums -= row_sums * 8;
    Vector products = __builtin_convertvector(sums, Vector);
    if (takes_zero_points(method))
        return vector_fma(-zero_points, __builtin_convertvector(row_sums, Vector), products);
    return products;
}

// `left` counts the bytes from `at` on.
INLINE void dot_span(const DotPlan *plan, const DotColumns *columns, const Span *span, int64_t at,
                     int64_t left, DotMethod method, bool is_blocked, bool is_last, Vector *totals) {
    Words words[DOT_COLUMNS];
    Vector zero_points[DOT_COLUMNS];
    Vector sums[DOT_COLUMNS];
    UNROLL
    for (int i = 0; i < DOT_COLUMNS; i++) {
        const char *codes = columns->codes[i] + at;
        prefetch_to_second_cache(codes + plan->codes_lead);
        prefetch_by_block(plan, span, columns->scales[i], is_blocked);
        Vector loaded;
        if (left >= VECTOR_BYTES)
            memcpy(&loaded, codes, sizeof loaded);
        else
            loaded = vector_load_bytes(codes, left);
        words[i] =
            takes_zero_points(method) || method == DOT_NIBBLES ? (Words)loaded ^ plan->flip : (Words)loaded;
        zero_points[i] = vector_splat(plan->zero_point);
        if (takes_zero_points(method) && columns->zero_points[0]) {
            prefetch_by_block(plan, span, columns->zero_points[i], is_blocked);
            zero_points[i] += load_by_block(plan, span, columns->zero_points[i], is_blocked, is_last);
        }
        sums[i] = vector_splat(0);
        if (method == DOT_WIDENED)
            sums[i] = multiply_widened(span, left >= VECTOR_BYTES ? codes : (const char *)&loaded);
        else if (method == DOT_SIGNED_NIBBLES)
            sums[i] = multiply_signed_nibbles(span, words[i]);
        else if (method >= DOT_BYTES)
            sums[i] = multiply_integers(span, words[i], zero_points[i], method);
    }
    if (method == DOT_SHIFTED || method == DOT_CENTERED)
        multiply_shifted(plan, span, words, method == DOT_CENTERED ? zero_points : NULL, sums);
    UNROLL
    for (int i = 0; i < DOT_COLUMNS; i++) {
        Vector scales = load_by_block(plan, span, columns->scales[i], is_blocked, is_last);
        totals[i] =
            vector_fma(method >= DOT_BYTES ? sums[i] * span->parts[PART_SCALES] : sums[i], scales, totals[i]);
    }
}

// The columns of a tile lie far apart, so that each stream of memory runs on from one tile to the next. Past
// the end the last column is repeated, and the repeats are not stored.
INLINE void dot_as(const DotPlan *given, DotMethod method, bool is_blocked) {
    const DotPlan plan = *given;
    const CodedDot *dot = plan.dot;
    int64_t first_block = dot->start / dot->b.block;
    int64_t tiles = divide_up(dot->columns, DOT_COLUMNS);
    for (int64_t tile = 0; tile < tiles; tile++) {
        DotColumns columns;
        Vector totals[DOT_COLUMNS];
        UNROLL
        for (int i = 0; i < DOT_COLUMNS; i++) {
            int64_t column = min_i64(tile + i * tiles, dot->columns - 1);
            columns.codes[i] = matrix_element(&dot->b.codes, column, 0) + dot->start * plan.bits / 8;
            columns.scales[i] = floats_of_row(&dot->b.scales, column) + first_block;
            columns.zero_points[i] = dot->b.scheme->is_asymmetric
                                         ? floats_of_row(&dot->b.zero_points, column) + first_block
                                         : NULL;
            totals[i] = vector_splat(0);
        }
        const char *span = dot->scratch;
        int64_t at = 0;
        for (; at < plan.inner_bytes; at += VECTOR_BYTES, span += plan.span_size)
            dot_span(&plan, &columns, (const Span *)span, at, VECTOR_BYTES, method, is_blocked, false,
                     totals);
        for (; at < plan.bytes; at += VECTOR_BYTES, span += plan.span_size)
            dot_span(&plan, &columns, (const Span *)span, at, plan.bytes - at, method, is_blocked, true,
                     totals);
        float sums[DOT_COLUMNS];
        vectors_sum_each(totals, DOT_COLUMNS, sums);
        for (int64_t i = 0; i < DOT_COLUMNS && tile + i * tiles < dot->columns; i++)
            dot->out[tile + i * tiles] += plan.factor * sums[i];
    }
}

INLINE void dot_with(const DotPlan *plan, DotMethod method) {
    if (plan->has_one_block_per_span)
        dot_as(plan, method, false);
    else
        dot_as(plan, method, true);
}

static DotMethod choose_dot_method(const DotPlan *plan) {
    if (plan->dot->in_integers && plan->dot->b.scheme->is_asymmetric)
        return plan->bits == 8 ? DOT_CENTERED_BYTES : DOT_CENTERED_NIBBLES;
    if (plan->dot->in_integers)
        return plan->bits == 8 ? DOT_BYTES : DOT_NIBBLES;
    if (plan->dot->b.scheme->is_asymmetric || plan->bits == 1)
        return DOT_CENTERED;
    if (plan->bits == 4)
        return DOT_SIGNED_NIBBLES;
    return plan->bits == 8 && plan->has_one_block_per_span ? DOT_WIDENED : DOT_SHIFTED;
}

static int64_t lead_in(const Matrix *rows, int64_t used_bytes) {
    return stream_lead(used_bytes, rows->row_stride * rows->element_size);
}

INTERLEAVED static void dot(const CodedDot *given) {
    const SchemeTraits *scheme = given->b.scheme;
    int64_t block = given->b.block;
    DotPlan plan = {given,
                    scheme->bits,
                    32 / scheme->bits,
                    .bytes = divide_up(given->depth * scheme->bits, 8),
                    .blocks = divide_up(given->start + given->depth, block) - given->start / block,
                    .factor = 1};
    plan.span_size = (1 + (given->in_integers ? INTEGER_PARTS : plan.per_word)) * VECTOR_BYTES;
    plan.codes_lead = lead_in(&given->b.codes, plan.bytes);
    plan.scales_lead = lead_in(&given->b.scales, plan.blocks * (int64_t)sizeof(float));
    plan.has_one_block_per_span = plan.blocks == 1 || block % (LANES * plan.per_word) == 0;
    plan.inner_bytes = plan.bytes / VECTOR_BYTES * VECTOR_BYTES;
    if (!plan.has_one_block_per_span) {
        int64_t inner = (given->start / block + plan.blocks - LANES + 1) * block - given->start;
        plan.inner_bytes = clamp_i64(plan.blocks < LANES ? 0 : inner * plan.bits / 8, 0, plan.inner_bytes) /
                           VECTOR_BYTES * VECTOR_BYTES;
    }
    DotMethod method = choose_dot_method(&plan);
    // Flipping a code's top bit moves it by half of its range.
    if ((scheme->lowest < 0) == takes_unsigned_nibbles(method)) {
        plan.flip = UINT32_MAX / ((1U << plan.bits) - 1) << (plan.bits - 1);
        plan.zero_point = (float)(1 << (plan.bits - 1)) * (takes_unsigned_nibbles(method) ? 1.0F : -1.0F);
    }
    if (plan.bits == 1) { // a value is (code - 1/2) * 2 * scale
        plan.zero_point += 0.5F;
        plan.factor = 2;
    }
    prepare_spans(&plan, method);
    if (method == DOT_WIDENED)
        dot_as(&plan, DOT_WIDENED, false);
    else if (method == DOT_SIGNED_NIBBLES)
        dot_with(&plan, DOT_SIGNED_NIBBLES);
    else if (method == DOT_SHIFTED)
        dot_with(&plan, DOT_SHIFTED);
    else if (method == DOT_CENTERED)
        dot_with(&plan, DOT_CENTERED);
    else if (method == DOT_BYTES)
        dot_with(&plan, DOT_BYTES);
    else if (method == DOT_NIBBLES)
        dot_with(&plan, DOT_NIBBLES);
    else if (method == DOT_CENTERED_BYTES)
        dot_with(&plan, DOT_CENTERED_BYTES);
    else
        dot_with(&plan, DOT_CENTERED_NIBBLES);
}
