// The k largest of each row, through a heap of the best so far. Once the heap is good, a vector maximum
// dismisses most of a long row a stretch at a time.
#include <math.h>
#include <string.h>

#include "backends/cpu/elements.h"
#include "backends/cpu/launch.h"

enum {
    STRETCH = 128
};

typedef struct {
    uint64_t key; // ordered as the values are
    int64_t label;
    int64_t index;
} Candidate;

typedef struct {
    const Launch *launch;
    Grid grid;
    int64_t heap_offset; // in scratch
    int64_t stretch_offset;
} TopK;

// The worst candidate is first.
typedef struct {
    Candidate *items;
    int64_t count;
    int64_t capacity;
} Heap;

static const uint64_t sign_bit = 1ULL << 63;

// NaN is the lowest, and the two zeros are equal.
static uint64_t key_of_real(double value) {
    if (isnan(value))
        return 0;
    uint64_t bits = 0;
    if (value != 0)
        memcpy(&bits, &value, sizeof bits);
    return bits & sign_bit ? ~bits : bits | sign_bit;
}

static bool is_worse(const Candidate *a, const Candidate *b) {
    if (a->key != b->key)
        return a->key < b->key;
    return a->label != b->label ? a->label > b->label : a->index > b->index;
}

static void replace_worst(Heap *heap, Candidate candidate) {
    int64_t at = 0;
    for (int64_t child = 1; child < heap->count; child = 2 * at + 1) {
        child += child + 1 < heap->count && is_worse(&heap->items[child + 1], &heap->items[child]);
        if (!is_worse(&heap->items[child], &candidate))
            break;
        heap->items[at] = heap->items[child];
        at = child;
    }
    heap->items[at] = candidate;
}

static void offer(Heap *heap, Candidate candidate) {
    if (heap->count == heap->capacity) {
        if (is_worse(&heap->items[0], &candidate))
            replace_worst(heap, candidate);
        return;
    }
    int64_t at = heap->count++;
    for (; at > 0 && is_worse(&candidate, &heap->items[(at - 1) / 2]); at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = candidate;
}

static bool could_enter(const Heap *heap, uint64_t key) {
    return heap->count < heap->capacity || key >= heap->items[0].key;
}

// Gives the keys of a stretch of floats, unless none of them could enter the heap.
static bool keys_of_floats(const Kernels *kernels, const Heap *heap, Matrix x, int64_t count, char *scratch,
                           uint64_t *keys) {
    const void *reals = as_reals(kernels, x, 1, count, scratch).address;
    if (!could_enter(heap, key_of_real(kernels->maximum(reals, count))))
        return false;
    for (int64_t i = 0; i < count; i++)
        keys[i] =
            key_of_real(kernels->dtype == DTYPE_F32 ? ((const float *)reals)[i] : ((const double *)reals)[i]);
    return true;
}

static void keys_of_integers(Matrix x, int64_t count, uint64_t *keys) {
    uint64_t flip = dtype_is_signed(x.dtype) ? sign_bit : 0;
    for (int64_t i = 0; i < count; i++)
        keys[i] = element_load_integer(matrix_element(&x, 0, i), x.dtype) ^ flip;
}

static void select_row(void *context, int64_t item, char *scratch) {
    const TopK *top = context;
    const View *views = top->launch->views;
    Block block = grid_block(&top->grid, item);
    Matrix x = view_block(&views[ROWS_X], &block);
    Matrix labels = view_block(&views[ROWS_LABELS], &block);
    Heap heap = {(Candidate *)(scratch + top->heap_offset), 0, views[ROWS_OUT].dims[3]};

    for (int64_t start = 0; start < block.columns; start += STRETCH) {
        int64_t count = min_i64(block.columns - start, STRETCH);
        uint64_t keys[STRETCH];
        if (!dtype_is_float(x.dtype))
            keys_of_integers(matrix_from(x, 0, start), count, keys);
        else if (!keys_of_floats(top->launch->kernels, &heap, matrix_from(x, 0, start), count,
                                 scratch + top->stretch_offset, keys))
            continue;
        for (int64_t i = 0; i < count; i++) {
            if (!could_enter(&heap, keys[i]))
                continue;
            int64_t label = labels.dtype == DTYPE_NONE
                                ? top->launch->kernel->rows.origin + start + i
                                : *(const int64_t *)matrix_element(&labels, 0, start + i);
            offer(&heap, (Candidate){keys[i], label, start + i});
        }
    }

    Matrix values_out = view_block(&views[ROWS_OUT], &block);
    Matrix labels_out = view_block(&views[ROWS_EXTRA_OUT], &block);
    while (heap.count > 0) {
        Candidate worst = heap.items[0];
        int64_t place = --heap.count;
        memcpy(matrix_element(&values_out, 0, place), matrix_element(&x, 0, worst.index),
               (size_t)x.element_size);
        *(int64_t *)matrix_element(&labels_out, 0, place) = worst.label;
        replace_worst(&heap, heap.items[place]);
    }
}

bool launch_top_k(Launch *launch, Error *error) {
    const int64_t *dims = launch->views[ROWS_X].dims;
    int64_t k = launch->views[ROWS_OUT].dims[3];
    TopK top = {launch, grid_of(dims, 1, dims[3])};
    Work work = {select_row, &top, grid_count(&top.grid), (double)dims[3] + 200 * (double)k};
    top.heap_offset = work_reserve(&work, k, sizeof(Candidate));
    top.stretch_offset = work_reserve(&work, STRETCH, sizeof(double));
    return threads_run(launch->threads, &work, error);
}
