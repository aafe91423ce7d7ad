// Gathers. Where one index serves a whole run of the innermost batch axis, as in an embedding, the run is one
// copy.
#include <stdatomic.h>
#include <string.h>

#include "backends/cpu/elements.h"
#include "backends/cpu/launch.h"
#include "backends/indices.h"

enum {
    BLOCK_ELEMENTS = 1 << 14
};

typedef union {
    uint64_t u64;
    uint32_t u32;
    uint16_t u16;
    double f64;
    float f32;
} AnyElement;

typedef struct {
    const View *views;
    const GatherParameters *given;
    Grid grid;
    AnyElement identity;           // for an index that another piece of the table holds
    _Atomic int64_t first_bad_run; // so that the error is the same whichever thread meets one first
} Gather;

// Where an index points in the whole axis; negative if outside.
static int64_t resolve(const Gather *gather, const void *at, DType dtype) {
    return index_resolve(element_load_integer(at, dtype), dtype == DTYPE_U64, gather->given->total);
}

static void copy_element(void *to, const void *from, int size) {
    if (size == 4)
        memcpy(to, from, 4);
    else if (size == 2)
        memcpy(to, from, 2);
    else if (size == 8)
        memcpy(to, from, 8);
    else
        memcpy(to, from, 1);
}

// Returns the first index that is out of range, or null.
static const void *gather_run(Gather *gather, int64_t item) {
    Block block = grid_block(&gather->grid, item);
    Matrix out = view_block(&gather->views[GATHER_OUT], &block);
    Matrix table = view_block(&gather->views[GATHER_TABLE], &block);
    Matrix indices = view_block(&gather->views[GATHER_INDICES], &block);
    Matrix identity = {(char *)&gather->identity, out.dtype, out.element_size};
    for (int64_t row = 0; row < block.rows; row++) {
        const void *at = matrix_element(&indices, row, 0);
        int64_t index = resolve(gather, at, indices.dtype);
        if (index < 0)
            return at;
        index -= gather->given->origin;
        bool is_held = index >= 0 && index < gather->views[GATHER_TABLE].dims[3];
        Matrix source = is_held ? matrix_from(table, row, index) : identity;
        if (indices.row_stride == 0) {
            Matrix to = matrix_transposed(out);
            Matrix from = matrix_transposed(source);
            elements_convert(&to, &from, 1, block.rows);
            break;
        }
        copy_element(matrix_element(&out, row, 0), source.address, out.element_size);
    }
    return NULL;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is that of Work.run
static void run_item(void *context, int64_t item, char *scratch) {
    Gather *gather = context;
    (void)scratch;
    if (!gather_run(gather, item))
        return;
    int64_t first = atomic_load(&gather->first_bad_run);
    while (item < first && !atomic_compare_exchange_weak(&gather->first_bad_run, &first, item))
        continue;
}

static bool fail_on_index(const Gather *gather, const void *at, Error *error) {
    DType dtype = gather->views[GATHER_INDICES].dtype;
    return index_fail(element_load_integer(at, dtype), dtype == DTYPE_U64, gather->given->total, error);
}

bool launch_gather(Launch *launch, Error *error) {
    const View *out = &launch->views[GATHER_OUT];
    Gather gather = {launch->views, &launch->kernel->gather, grid_of(out->dims, BLOCK_ELEMENTS, 1),
                     .first_bad_run = INT64_MAX};
    element_store(&gather.identity, out->dtype, -0.0);
    double element_cycles = launch->views[GATHER_INDICES].strides[2] == 0 ? 0.4 : 8;
    Work work = {run_item, &gather, grid_count(&gather.grid),
                 (double)gather.grid.rows * element_cycles + 100};
    if (!threads_run(launch->threads, &work, error))
        return false;
    int64_t bad_run = atomic_load(&gather.first_bad_run);
    return bad_run == INT64_MAX || fail_on_index(&gather, gather_run(&gather, bad_run), error);
}
