// Cases with answers that are known beforehand. They run through the oracles too, and so keep those honest.
#include "tests/conformance/suites.h"

typedef struct {
    DType dtype;
    Shape shape;
    double values[8]; // of an input, or expected of an output
} Literal;

typedef struct {
    Kernel kernel;
    void (*check)(Trial *trial);
    int outputs;
    Literal operands[KERNEL_MAX_OPERANDS];
} Known;

static const Known known[KNOWN_CASES] = {
    // An empty sum gives the bias.
    {{KERNEL_MATMUL, .matmul = {1}},
     check_matmul,
     1,
     {{DTYPE_F32, {2, {1, 4}}, {1, 2, 3, 4}},
      {DTYPE_F32, {2, {1, 0}}},
      {DTYPE_F32, {2, {0, 4}}},
      {DTYPE_F32, {2, {1, 4}}, {1, 2, 3, 4}}}},
    // Halves accumulate in f32.
    {{KERNEL_MATMUL, .matmul = {1}},
     check_matmul,
     1,
     {{DTYPE_BF16, {2, {1, 1}}, {1}},
      {DTYPE_BF16, {2, {1, 4}}, {256, 1, -256, 0}},
      {DTYPE_BF16, {2, {4, 1}}, {1, 1, 1, 1}}}},
    // A row that sees no key.
    {{KERNEL_ATTENTION, .attention = {1}},
     check_attention,
     2,
     {{DTYPE_F32, {3, {1, 2, 1}}, {1.5, 0}},
      {DTYPE_F32, {3, {1, 2, 1}}, {M_LN2, -INFINITY}},
      {DTYPE_F32, {3, {1, 2, 1}}},
      {DTYPE_F32, {3, {1, 3, 1}}},
      {DTYPE_F32, {3, {1, 3, 1}}, {1, 2, 3}},
      {DTYPE_BOOL, {3, {1, 2, 3}}, {1, 1, 0, 0, 0, 0}}}},
    // The last query lines up with the last key, and sees a window of two.
    {{KERNEL_ATTENTION, .attention = {1, .causal = 1, .diagonal = 3, .window = 2}},
     check_attention,
     2,
     {{DTYPE_F32, {3, {1, 2, 1}}, {3.5, 4.5}},
      {DTYPE_NONE},
      {DTYPE_F32, {3, {1, 2, 1}}},
      {DTYPE_F32, {3, {1, 5, 1}}},
      {DTYPE_F32, {3, {1, 5, 1}}, {1, 2, 3, 4, 5}}}},
    // Large scores.
    {{KERNEL_ATTENTION, .attention = {1}},
     check_attention,
     2,
     {{DTYPE_F32, {3, {1, 1, 1}}, {3}},
      {DTYPE_F32, {3, {1, 1, 1}}, {1000 + M_LN2}},
      {DTYPE_F32, {3, {1, 1, 1}}, {10}},
      {DTYPE_F32, {3, {1, 2, 1}}, {100, 100}},
      {DTYPE_F32, {3, {1, 2, 1}}, {2, 4}}}},
    // Hidden garbage.
    {{KERNEL_ATTENTION, .attention = {1}},
     check_attention,
     2,
     {{DTYPE_F32, {3, {1, 1, 1}}, {7}},
      {DTYPE_NONE},
      {DTYPE_F32, {3, {1, 1, 1}}, {1}},
      {DTYPE_F32, {3, {1, 2, 1}}, {1, NAN}},
      {DTYPE_F32, {3, {1, 2, 1}}, {7, NAN}},
      {DTYPE_BOOL, {3, {1, 1, 2}}, {1, 0}}}},
    {{KERNEL_ROWS, .rows = {ROWS_RMS_NORM}},
     check_rows,
     2,
     {{DTYPE_F32, {1, {3}}, {1.0 / 3, 1.0 / 3, 5.0 / 3}},
      {DTYPE_NONE},
      {DTYPE_F32, {1, {3}}, {1, 1, 5}},
      {DTYPE_F32, {1, {3}}, {1, 1, 1}}}},
};

// All of a dense operand.
static Row whole(const Trial *trial, int operand) {
    const Operand *dense = &trial->kernel.operands[operand];
    int64_t size = dtype_size(dense->dtype);
    return (Row){dense->dtype, trial->bytes[operand] + dense->layout.offset * size, size,
                 shape_count(&dense->layout.shape)};
}

void known_case(Trial *trial) {
    const Known *given = &known[trial->index];
    trial->kernel = given->kernel;
    for (int operand = 0; operand < KERNEL_MAX_OPERANDS; operand++) {
        const Literal *literal = &given->operands[operand];
        if (literal->dtype == DTYPE_NONE)
            continue;
        trial_add(trial, operand, literal->dtype, layout_dense(&literal->shape));
        Row row = whole(trial, operand);
        for (int64_t i = 0; operand >= given->outputs && i < row.size; i++)
            element_set_value(row.dtype, row_at(&row, i), literal->values[i]);
    }
    given->check(trial);
    for (int operand = 0; operand < given->outputs; operand++) {
        const Literal *literal = &given->operands[operand];
        Row row = literal->dtype == DTYPE_NONE ? (Row){0} : whole(trial, operand);
        for (int64_t i = 0; i < row.size; i++)
            trial_expect(trial, operand, 0, &row, i, literal->values[i], 1e-6 * fabs(literal->values[i]));
    }
}
