// Rotary embeddings. Sines cost far more than turning a pair, so rows that share a position (the heads of a
// token) are taken together and share them.
#include <math.h>

#include "backends/cpu/elements.h"
#include "backends/cpu/launch.h"

enum {
    BLOCK_ELEMENTS = 8192
};

typedef struct {
    const View *views;
    const Kernels *kernels;
    const RopeParameters *given;
    Grid grid;
    int64_t pairs;
    const double *default_frequencies;
    int64_t cosines_offset; // in scratch
    int64_t sines_offset;
    int64_t stage_offset;
} Rope;

static void find_turns(const Rope *rope, double position, Matrix frequencies, char *cosines, char *sines) {
    const Kernels *kernels = rope->kernels;
    for (int64_t i = 0; i < rope->pairs; i++) {
        double frequency = rope->default_frequencies
                               ? rope->default_frequencies[i]
                               : element_load(matrix_element(&frequencies, 0, i), frequencies.dtype);
        double cosine = cos(position * frequency);
        double sine = sin(position * frequency);
        element_store(reals_at(kernels, cosines, i), kernels->dtype, cosine);
        element_store(reals_at(kernels, sines, i), kernels->dtype, sine);
    }
}

static void rotate_block(void *context, int64_t item, char *scratch) {
    const Rope *rope = context;
    const Kernels *kernels = rope->kernels;
    Block block = grid_block(&rope->grid, item);
    Matrix x = view_block(&rope->views[ROPE_X], &block);
    Matrix out = view_block(&rope->views[ROPE_OUT], &block);
    Matrix positions = view_block(&rope->views[ROPE_POSITIONS], &block);
    Matrix frequencies = view_block(&rope->views[ROPE_FREQUENCIES], &block);
    char *cosines = scratch + rope->cosines_offset;
    char *sines = scratch + rope->sines_offset;

    Matrix staged = stage_results(kernels, out, block.columns, scratch + rope->stage_offset);
    kernels->convert(&staged, &x, block.rows, block.columns);
    for (int64_t row = 0; row < block.rows; row++) {
        if (row == 0 || positions.row_stride != 0 || frequencies.row_stride != 0)
            find_turns(rope, element_load(matrix_element(&positions, row, 0), positions.dtype),
                       matrix_from(frequencies, row, 0), cosines, sines);
        kernels->rotate(&(Rotation){matrix_element(&staged, row, 0),
                                    matrix_element(&staged, row, rope->pairs), cosines, sines, rope->pairs,
                                    rope->given->interleaved != 0});
    }
    finish_results(kernels, out, staged, block.rows, block.columns);
}

// Makes the blocks' rows the longest axis along which the angles stay the same, if there is one.
static void bring_shared_axis_in(View *views) {
    int best = 2;
    int64_t longest = 1;
    for (int axis = 0; axis < 3; axis++) {
        bool is_shared =
            views[ROPE_POSITIONS].strides[axis] == 0 && views[ROPE_FREQUENCIES].strides[axis] == 0;
        if (is_shared && views[ROPE_OUT].dims[axis] > longest) {
            best = axis;
            longest = views[ROPE_OUT].dims[axis];
        }
    }
    views_swap_axes(views, best, 2);
}

bool launch_rope(Launch *launch, Error *error) {
    View *views = launch->views;
    bring_shared_axis_in(views);
    const int64_t *dims = views[ROPE_OUT].dims;
    Rope rope = {views, launch->kernels, &launch->kernel->rope,
                 grid_of(dims, BLOCK_ELEMENTS / dims[3], dims[3]), views[ROPE_FREQUENCIES].dims[3]};

    Buffer table = {0};
    if (views[ROPE_FREQUENCIES].dtype == DTYPE_NONE) {
        rope.pairs = dims[3] / 2;
        if (!memory_allocate(&table, rope.pairs * (int64_t)sizeof(double), error))
            return false;
        double *frequencies = table.address;
        for (int64_t i = 0; i < rope.pairs; i++)
            frequencies[i] = pow(rope.given->base, -(double)i / (double)rope.pairs);
        rope.default_frequencies = frequencies;
    }

    int size = rope.kernels->element_size;
    int64_t turns = views[ROPE_POSITIONS].strides[2] == 0 ? 1 : rope.grid.rows;
    Work work = {rotate_block, &rope, grid_count(&rope.grid),
                 (double)(rope.grid.rows * dims[3]) + 60 * (double)(turns * rope.pairs)};
    rope.cosines_offset = work_reserve(&work, rope.pairs, size);
    rope.sines_offset = work_reserve(&work, rope.pairs, size);
    rope.stage_offset = work_reserve(&work, rope.grid.rows * dims[3], size);
    bool done = threads_run(launch->threads, &work, error);
    memory_free(&table);
    return done;
}
