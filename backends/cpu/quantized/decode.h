// From codes to floats, over the vectors of the including file.
#pragma once

#include "backends/cpu/quantized/kernels.h"
#include "backends/cpu/vector/bytes.h"

// A vector of codes. Fewer bits than a byte start at `skipped`.
INLINE Mask load_codes(const char *from, int64_t skipped, int bits, bool is_signed) {
    if (bits == 8)
        return is_signed ? vector_load_i8(from) : vector_load_u8(from);
    if (bits == 16)
        return is_signed ? (Mask)(vector_load_u16(from) << 16) >> 16 : (Mask)vector_load_u16(from);
    Words words;
    if (LANES * bits > 32) {
        uint32_t halves[2];
        memcpy(&halves[0], from, sizeof(uint32_t));
        memcpy(&halves[1], from + sizeof(uint32_t), sizeof(uint32_t));
        words = (Words)vector_select(lane_numbers() < LANES / 2, (Vector)((Words){0} + halves[0]),
                                     (Vector)((Words){0} + halves[1]));
    } else {
        uint32_t word = 0;
        memcpy(&word, from, (size_t)(LANES * bits + 7) / 8);
        words = (Words){0} + (word >> skipped);
    }
    Words at_top = words << (Words)(32 - bits - (lane_numbers() * bits & 31));
    return is_signed ? (Mask)at_top >> (32 - bits) : (Mask)(at_top >> (32 - bits));
}

// Whole vectors of one block, from a position that starts a byte. Returns where they end.
INLINE int64_t decode_vectors(const char *codes, float *out, int64_t position, int64_t stop, float scale,
                              float zero_point, int bits, bool is_signed) {
    for (; position + LANES <= stop; position += LANES, out += LANES) {
        int64_t bit = position * bits;
        Mask loaded = load_codes(codes + (bit >> 3), LANES * bits < 8 ? bit & 7 : 0, bits, is_signed);
        Vector values = __builtin_convertvector(bits == 1 ? loaded + loaded : loaded, Vector);
        prefetch_onward(out);
        vector_store(out, (values - zero_point) * scale, LANES);
    }
    return position;
}

static __attribute__((noinline)) void decode_one_by_one(const Decoding *decoding, int64_t row,
                                                        int64_t position, int64_t stop) {
    float *out = decoding->out + row * decoding->out_stride;
    for (; position < stop; position++)
        out[position - decoding->start] = coded_value(&decoding->from, row, position);
}

INLINE void decode_row_as(const Decoding *decoding, int64_t row, int64_t block, int bits, bool is_signed) {
    const CodedRows *from = &decoding->from;
    const char *codes = matrix_element(&from->codes, row, 0);
    const float *scales = floats_of_row(&from->scales, row);
    const float *zero_points = from->scheme->is_asymmetric ? floats_of_row(&from->zero_points, row) : NULL;
    float *out = decoding->out + row * decoding->out_stride;
    const int64_t start = decoding->start;
    const int64_t end = start + decoding->count;
    const int64_t length = from->block;
    for (int64_t position = start; position < end; block++) {
        int64_t stop = min_i64((block + 1) * length, end);
        if (__builtin_expect(position * bits & 7, 0)) {
            int64_t aligned = min_i64(round_up(position, 8), stop);
            decode_one_by_one(decoding, row, position, aligned);
            position = aligned;
        }
        float zero_point = zero_points ? zero_points[block] : (float)(bits == 1);
        position = decode_vectors(codes, out + (position - start), position, stop, scales[block], zero_point,
                                  bits, is_signed);
        if (__builtin_expect(position < stop, 0))
            decode_one_by_one(decoding, row, position, stop);
        position = stop;
    }
}

static void decode_row(const Decoding *decoding, int64_t row, int64_t first_block) {
    int bits = decoding->from.scheme->bits;
    bool is_signed = decoding->from.scheme->lowest < 0;
    if (bits == 8 && is_signed)
        decode_row_as(decoding, row, first_block, 8, true);
    else if (bits == 8)
        decode_row_as(decoding, row, first_block, 8, false);
    else if (bits == 4 && is_signed)
        decode_row_as(decoding, row, first_block, 4, true);
    else if (bits == 4)
        decode_row_as(decoding, row, first_block, 4, false);
    else if (bits == 16 && is_signed)
        decode_row_as(decoding, row, first_block, 16, true);
    else if (bits == 16)
        decode_row_as(decoding, row, first_block, 16, false);
    else
        decode_row_as(decoding, row, first_block, 1, false);
}

INLINE void prefetch_part(const Matrix *part, int64_t row, int64_t first_byte, int64_t bytes) {
    const char *first = matrix_element(part, row, 0) + first_byte;
    for (int64_t at = 0; at < bytes; at += CACHE_LINE)
        prefetch_to_second_cache(first + at);
}

static void decode(const Decoding *decoding) {
    const CodedRows *from = &decoding->from;
    int64_t first_block = decoding->start / from->block;
    int64_t scale_bytes = divide_up(decoding->count, from->block) * (int64_t)sizeof(float);
    int bits = from->scheme->bits;
    for (int64_t row = 0; row < decoding->rows; row++) {
        if (decoding->ahead) {
            int64_t next = row + decoding->ahead;
            prefetch_part(&from->codes, next, decoding->start * bits / 8, decoding->count * bits / 8);
            prefetch_part(&from->scales, next, first_block * (int64_t)sizeof(float), scale_bytes);
            if (from->scheme->is_asymmetric)
                prefetch_part(&from->zero_points, next, first_block * (int64_t)sizeof(float), scale_bytes);
        }
        decode_row(decoding, row, first_block);
        float *out = decoding->out + row * decoding->out_stride;
        const Vector limit = vector_splat(decoding->limit);
        for (int64_t i = 0; decoding->limit > 0 && i < decoding->count; i += LANES) {
            Vector value = vector_load(out + i, decoding->count - i);
            Vector held = (Vector)((Words)limit | vector_sign_bits(value));
            vector_store(out + i, vector_select(vector_abs(value) > limit, held, value), decoding->count - i);
        }
    }
}
