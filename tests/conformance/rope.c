// Rope kernels.
#include "tests/conformance/suites.h"

static void check_row(Trial *trial, int64_t index, double tolerance) {
    const RopeParameters *given = &trial->kernel.rope;
    Row out = trial_row(trial, ROPE_OUT, index);
    Row x = trial_row(trial, ROPE_X, index);
    Row positions = trial_row(trial, ROPE_POSITIONS, index);
    bool listed = operand_is_present(&trial->kernel.operands[ROPE_FREQUENCIES]);
    Row frequencies = listed ? trial_row(trial, ROPE_FREQUENCIES, index) : (Row){.size = x.size / 2};
    int64_t pairs = frequencies.size;
    for (int64_t pair = 0; pair < pairs; pair++) {
        double frequency =
            listed ? row_value(&frequencies, pair) : pow(given->base, -(double)pair / (double)pairs);
        double angle = row_value(&positions, 0) * frequency;
        int64_t first = given->interleaved ? 2 * pair : pair;
        int64_t second = given->interleaved ? 2 * pair + 1 : pairs + pair;
        double real = row_value(&x, first);
        double imaginary = row_value(&x, second);
        // The angle has an f64's error, whatever the dtypes.
        double slack = (tolerance + 1e-14 * fabs(angle)) * hypot(real, imaginary);
        trial_expect(trial, ROPE_OUT, index, &out, first, real * cos(angle) - imaginary * sin(angle), slack);
        trial_expect(trial, ROPE_OUT, index, &out, second, real * sin(angle) + imaginary * cos(angle), slack);
    }
    for (int64_t column = 2 * pairs; column < x.size; column++)
        trial_expect(trial, ROPE_OUT, index, &out, column, row_value(&x, column), 0);
}

void check_rope(Trial *trial) {
    if (!trial_run(trial))
        return;
    // Positions and frequencies only make the angle, so an f64 among them does not widen the rotation.
    Trial rotation = *trial;
    rotation.kernel.operands[ROPE_POSITIONS].dtype = DTYPE_NONE;
    rotation.kernel.operands[ROPE_FREQUENCIES].dtype = DTYPE_NONE;
    for (int64_t index = 0; index < trial_row_count(trial, ROPE_X);
         index = trial_next_row(trial, ROPE_X, index))
        check_row(trial, index, trial_tolerance(&rotation));
}

static void draw_positions(Trial *trial, DType dtype) {
    if (dtype_is_float(dtype))
        draw_values(trial, ROPE_POSITIONS, 3000, 3000);
    else if (dtype_size(dtype) < 4)
        draw_bits(trial, ROPE_POSITIONS);
    else // beyond 2^24, where an angle in f32 is noise
        draw_integers(trial, ROPE_POSITIONS, dtype_is_signed(dtype) ? -1000 : 0, 40000000);
}

void rope_case(Trial *trial) {
    static const double bases[] = {10000, 500000, 2.5};
    Random *random = &trial->random;
    trial->kernel = (Kernel){.kind = KERNEL_ROPE, .rope = {RANDOM_OF(random, bases), trial->index % 2}};
    bool listed = random_one_in(random, 3);
    int64_t size = draw_size(trial, 260);
    size += listed ? 0 : size % 2;
    Shape batch = draw_batch(trial, 1, (trial->small ? 4000 : 30000) / (size + 8));
    Style style = draw_style(trial);
    DType dtype = draw_float_dtype(trial);
    bool mixed = random_one_in(random, 3);
    draw_distinct(trial, ROPE_OUT, draw_dtype_like(trial, dtype, mixed), shape_with(batch, size), style);
    draw_input(trial, ROPE_X, dtype, shape_with(batch, size), style, 0);
    draw_values(trial, ROPE_X, 0, 1);
    DType position_dtype = random_one_in(random, 2) ? DTYPE_I64 : draw_any_dtype(trial);
    draw_input(trial, ROPE_POSITIONS, position_dtype, shape_with(batch, 1), style,
               (unsigned)random_between(random, 0, 3));
    draw_positions(trial, position_dtype);
    if (listed) {
        int64_t pairs = random_one_in(random, 2) ? size / 2 : random_between(random, 0, size / 2);
        unsigned repeated = random_one_in(random, 4) ? 0 : (1U << batch.rank) - 1;
        draw_input(trial, ROPE_FREQUENCIES, draw_float_dtype(trial), shape_with(batch, pairs), style,
                   repeated);
        draw_values(trial, ROPE_FREQUENCIES, 0.3, 0.1);
    }
    check_rope(trial);
}
