// Gather kernels, and the failure of one with a bad index.
#include "tests/conformance/suites.h"

void check_gather(Trial *trial) {
    if (!trial_run(trial))
        return;
    const GatherParameters *given = &trial->kernel.gather;
    int64_t count = trial_row_count(trial, GATHER_OUT);
    for (int64_t row = 0; row < count; row = trial_next_row(trial, GATHER_OUT, row)) {
        Row out = trial_row(trial, GATHER_OUT, row);
        Row table = trial_row(trial, GATHER_TABLE, row);
        Row indices = trial_row(trial, GATHER_INDICES, row);
        int64_t index = (int64_t)element_integer(indices.dtype, indices.first);
        int64_t entry = (index < 0 ? index + given->total : index) - given->origin;
        uint64_t bits = dtype_is_float(out.dtype) ? (uint64_t)1 << (8 * dtype_size(out.dtype) - 1) : 0;
        if (entry >= 0 && entry < table.size)
            bits = element_bits(table.dtype, row_at(&table, entry));
        trial_expect_bits(trial, GATHER_OUT, row, &out, 0, bits);
    }
}

static int64_t largest_index(DType dtype) {
    int64_t bits = 8 * dtype_size(dtype) - dtype_is_signed(dtype);
    return ((int64_t)1 << min_i64(bits, 52)) - 1;
}

// As `take` lowers it: out[tokens, width, 1] from a table[entries, width] and indices[tokens].
static void add_embedding(Trial *trial, DType dtype, DType index_dtype, int64_t entries) {
    int64_t tokens = random_between(&trial->random, 1, 20);
    int64_t width = max_i64(draw_size(trial, 260), 1);
    Shape out = {3, {tokens, width, 1}};
    trial_add(trial, GATHER_OUT, dtype, layout_dense(&out));
    trial_add(trial, GATHER_TABLE, dtype, (Layout){{3, {tokens, width, entries}}, {0, 1, width}});
    trial_add(trial, GATHER_INDICES, index_dtype, (Layout){out, {1, 0, 0}});
}

static void draw_gather(Trial *trial, DType index_dtype) {
    Random *random = &trial->random;
    int64_t entries = draw_size(trial, 40);
    int64_t origin = random_one_in(random, 2) ? random_between(random, 0, 30) : 0;
    int64_t beyond = entries == 0 || random_one_in(random, 2) ? random_between(random, 1, 30) : 0;
    if (dtype_size(index_dtype) == 8 && random_one_in(random, 4))
        origin += (int64_t)1 << 35;
    trial->kernel = (Kernel){.kind = KERNEL_GATHER, .gather = {origin, origin + entries + beyond}};
    DType dtype = draw_any_dtype(trial);
    if (random_one_in(random, 3)) {
        add_embedding(trial, dtype, index_dtype, entries);
    } else {
        Shape batch = draw_batch(trial, 1, 1000);
        Style style = draw_style(trial);
        draw_distinct(trial, GATHER_OUT, dtype, shape_with(batch, 1), style);
        draw_input(trial, GATHER_TABLE, dtype, shape_with(batch, entries), style, 0);
        draw_input(trial, GATHER_INDICES, index_dtype, shape_with(batch, 1), style, 0);
    }
    draw_bits(trial, GATHER_TABLE);
    int64_t total = trial->kernel.gather.total;
    for (int64_t row = 0; row < trial_row_count(trial, GATHER_INDICES); row++) {
        int64_t index = random_between(random, max_i64(origin - 30, 0), total - 1);
        if (dtype_is_signed(index_dtype) && random_one_in(random, 3))
            index -= total;
        element_set_bits(index_dtype, trial_row(trial, GATHER_INDICES, row).first, (uint64_t)index);
    }
}

void gather_case(Trial *trial) {
    draw_gather(trial, draw_integer_dtype(trial));
    check_gather(trial);
}

// One bad index fails the kernel, and leaves nothing behind that would fail the next.
void gather_failure_case(Trial *trial) {
    DType dtype = (DType)(DTYPE_I64 + trial->index % (DTYPE_BOOL - DTYPE_I64));
    do {
        trial_clear(trial);
        draw_gather(trial, dtype);
    } while (trial_row_count(trial, GATHER_OUT) == 0);
    int64_t total = trial->kernel.gather.total;
    // All ones is -1 only in a signed dtype.
    int64_t bad[] = {total, largest_index(dtype), dtype_is_signed(dtype) ? -total - 1 : -1};
    int64_t row = random_between(&trial->random, 0, trial_row_count(trial, GATHER_OUT) - 1);
    element_set_bits(dtype, trial_row(trial, GATHER_INDICES, row).first,
                     (uint64_t)RANDOM_OF(&trial->random, bad));
    trial_run_failing(trial, ERROR_INVALID);
    trial_clear(trial);
    gather_case(trial);
}
