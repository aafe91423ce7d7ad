#include "tests/conformance/quantized.h"

Coding draw_coding(Trial *trial, int64_t size, int codes, int scales) {
    static const int64_t usual_blocks[] = {8, 16, 32, 32, 32, 64, 128, 256};
    Random *random = &trial->random;
    Coding coding = {(Scheme)(1 + trial->index % (SCHEME_COUNT - 1)), RANDOM_OF(random, usual_blocks), size,
                     codes, scales};
    if (random_one_in(random, 3))
        coding.block = max_i64(size, 1) + (random_one_in(random, 3) ? random_between(random, 1, 1000) : 0);
    else if (random_one_in(random, 4))
        coding.block = random_between(random, 1, random_one_in(random, 2) ? 50 : size + 1);
    return coding;
}

DType draw_narrow_float_dtype(Trial *trial) {
    return random_one_in(&trial->random, 3) ? DTYPE_F32
                                            : (DType)random_between(&trial->random, DTYPE_F32, DTYPE_BF16);
}

void draw_contiguous(Trial *trial, int operand, DType dtype, Shape shape, Style style, unsigned repeated) {
    Random *random = &trial->random;
    Layout layout = {.shape = shape, .offset = style == STYLE_ANY ? random_between(random, 0, 7) : 0};
    int64_t stride = 1;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        if (repeated >> axis & 1)
            continue;
        int64_t size = max_i64(shape.dims[axis], 1);
        layout.strides[axis] = stride;
        if (style == STYLE_ANY && axis < shape.rank - 1 && random_one_in(random, 4)) {
            layout.offset += (size - 1) * stride;
            layout.strides[axis] = -stride;
        }
        stride *= size;
        if (style != STYLE_DENSE && random_one_in(random, 2))
            stride = style == STYLE_ANY ? stride + random_between(random, 1, 3) : round_up(stride + 1, 16);
    }
    trial_add(trial, operand, dtype, layout);
}

void add_coded_rows(Trial *trial, const Coding *coding, Shape rows, Style style, unsigned repeated) {
    const SchemeTraits *traits = scheme_traits(coding->scheme);
    draw_contiguous(trial, coding->codes, traits->dtype,
                    shape_with(rows, scheme_elements(traits, coding->size)), style, repeated);
    // One scale may serve a whole tensor.
    if (trial->kernel.kind != KERNEL_QUANTIZE && coding->block >= coding->size &&
        random_one_in(&trial->random, 3))
        repeated = (1U << rows.rank) - 1;
    Shape blocks = shape_with(rows, divide_up(coding->size, coding->block));
    for (int i = 0; i < (traits->is_asymmetric ? 2 : 1); i++)
        draw_contiguous(trial, coding->scales + i, DTYPE_F32, blocks, style, repeated);
}

void draw_coded_values(Trial *trial, const Coding *coding, double magnitude) {
    const SchemeTraits *traits = scheme_traits(coding->scheme);
    draw_bits(trial, coding->codes);
    draw_values(trial, coding->scales, magnitude / traits->highest, magnitude / traits->highest / 4);
    if (!traits->is_asymmetric)
        return;
    // A block that lies to one side of zero has its zero point outside the codes.
    int64_t beyond = random_one_in(&trial->random, 3) ? 3 * traits->highest : 0;
    draw_integers(trial, coding->scales + 1, traits->lowest - beyond, traits->highest + beyond);
}

CodedRow coded_row(const Trial *trial, const Coding *coding, int64_t row) {
    CodedRow coded = {scheme_traits(coding->scheme), coding->block, trial_row(trial, coding->codes, row),
                      trial_row(trial, coding->scales, row)};
    if (coded.traits->is_asymmetric)
        coded.zero_points = trial_row(trial, coding->scales + 1, row);
    return coded;
}

int64_t coded_row_code(const CodedRow *row, int64_t position) {
    int bits = row->traits->bits;
    if (bits >= 8)
        return (int64_t)row_value(&row->codes, position);
    int64_t byte = (int64_t)row_value(&row->codes, position * bits / 8);
    int64_t code = (byte >> position * bits % 8) % (1 << bits);
    return row->traits->lowest < 0 && code >= 1 << (bits - 1) ? code - (1 << bits) : code;
}

double coded_row_value(const CodedRow *row, int64_t position) {
    double code = (double)coded_row_code(row, position);
    double scale = row_value(&row->scales, position / row->block);
    if (row->traits->bits == 1)
        return code == 1 ? scale : -scale;
    return (code - (row->traits->is_asymmetric ? row_value(&row->zero_points, position / row->block) : 0)) *
           scale;
}
