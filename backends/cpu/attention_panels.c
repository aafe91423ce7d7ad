// Everything here is held transposed, with a column for each query: scores are k @ q^T, and sums v^T @
// weights. Then k and v are the broadcast operand of the register tile, which needs no packing, and the
// softmax works down the columns.
#include <math.h>

#include "backends/cpu/attention.h"
#include "backends/cpu/elements.h"

typedef struct {
    Queries queries;
    KeyRange range;
    int64_t width; // the rows, padded to whole vectors
    Matrix q;      // [features, width]
    Matrix sums;   // [value features, width]
    char *highest;
    char *totals;
} Panel;

// A block of k and v as reals, loaded when a panel first needs it.
typedef struct {
    KeyRange range;
    bool is_loaded;
    Matrix k;
    Matrix v;
} KeyBlock;

void attention_reserve_for_panels(Attention *all, Work *work) {
    int size = all->kernels->element_size;
    int64_t width = all->kernels->panel_width;
    int64_t rows = round_up(all->grid.rows, width);
    int64_t keys = min_i64(all->keys, PANEL_METHOD_KEYS);
    AttentionScratch *offsets = &all->by_panels;
    offsets->queries = work_reserve(work, rows * all->features, size);
    offsets->sums = work_reserve(work, rows * all->value_features, size);
    offsets->scores = work_reserve(work, keys * width, size);
    offsets->mask = work_reserve(work, keys * width, size);
    offsets->keys = work_reserve(work, keys * all->features, size);
    offsets->values = work_reserve(work, keys * all->value_features, size);
    all->rows_offset =
        work_reserve(work, width * max_i64(keys, max_i64(all->features, all->value_features)), size);
    all->state_offset = work_reserve(work, 2 * rows, size);
}

// Transposes the panel's rows into columns, and zeroes the padding.
static void rows_to_columns(const Panel *panel, Matrix to, Matrix rows, int64_t length) {
    const Kernels *kernels = panel->queries.all->kernels;
    if (panel->queries.count < panel->width)
        kernels->fill(to.address, 0, length * panel->width);
    Matrix columns = matrix_transposed(rows);
    kernels->convert(&to, &columns, length, panel->queries.count);
}

static Panel start_panel(const Queries *queries, int64_t first) {
    const Attention *all = queries->all;
    const Kernels *kernels = all->kernels;
    char *scratch = queries->scratch;
    Panel panel = {queries_part(queries, first, min_i64(queries->count - first, kernels->panel_width))};
    panel.range = queries_key_range(&panel.queries);
    panel.width = round_up(panel.queries.count, kernels->lanes);
    panel.q = reals_matrix(
        kernels, reals_at(kernels, scratch + all->by_panels.queries, first * all->features), panel.width);
    panel.sums = reals_matrix(
        kernels, reals_at(kernels, scratch + all->by_panels.sums, first * all->value_features), panel.width);
    panel.highest = reals_at(kernels, scratch + all->state_offset, 2 * first);
    panel.totals = reals_at(kernels, panel.highest, panel.width);

    Matrix rows = reals_matrix(kernels, scratch + all->rows_offset, all->features);
    queries_load(&panel.queries, &rows);
    rows_to_columns(&panel, panel.q, rows, all->features);
    kernels->fill(panel.sums.address, 0, all->value_features * panel.width);
    kernels->fill(panel.highest, -INFINITY, panel.width);
    kernels->fill(panel.totals, 0, panel.width);
    return panel;
}

// A key is hidden from the columns before its own position, and from those that the window has moved past it.
static void hide_causally(const Panel *panel, KeyRange keys, Matrix scores) {
    const Queries *queries = &panel->queries;
    const Attention *all = queries->all;
    int64_t first = queries->first / all->group;
    int64_t last = (queries->first + queries->count - 1) / all->group;
    int64_t window = all->given->window;
    if (keys.stop - 1 - all->given->diagonal <= first &&
        (!window || keys.start - all->given->diagonal + window > last))
        return;
    for (int64_t key = keys.start; key < keys.stop; key++) {
        int64_t position = key - all->given->diagonal;
        int64_t start = clamp_i64(position, first, last + 1) * all->group - queries->first;
        int64_t stop =
            clamp_i64(window ? position + window : INT64_MAX, first, last + 1) * all->group - queries->first;
        start = clamp_i64(start, 0, queries->count);
        stop = clamp_i64(stop, 0, queries->count);
        all->kernels->fill(matrix_element(&scores, key - keys.start, 0), -INFINITY, start);
        all->kernels->fill(matrix_element(&scores, key - keys.start, stop), -INFINITY, queries->count - stop);
    }
}

// Rows far apart would compete for a few sets of the first cache, so they are copied like any other layout.
static Matrix load_rows(const Queries *queries, int operand, KeyRange keys, int64_t offset) {
    const Kernels *kernels = queries->all->kernels;
    int64_t features = queries->all->views[operand].dims[3];
    Matrix block = queries_keys(queries, operand, keys.start);
    if (matrix_has_rows_of(&block, kernels->dtype) && block.row_stride == features)
        return block;
    Matrix copy = reals_matrix(kernels, queries->scratch + offset, features);
    kernels->convert(&copy, &block, keys.stop - keys.start, features);
    return copy;
}

static Upcoming upcoming_keys(const Queries *queries, int operand, int64_t start) {
    const Attention *all = queries->all;
    int64_t count = min_i64(all->keys - start, PANEL_METHOD_KEYS);
    return upcoming_block(queries_keys(queries, operand, start), count, all->views[operand].dims[3]);
}

static void attend_to_block(const Panel *panel, KeyBlock *block) {
    const Queries *queries = &panel->queries;
    const Attention *all = queries->all;
    const Kernels *kernels = all->kernels;
    KeyRange keys = {max_i64(block->range.start, panel->range.start),
                     min_i64(block->range.stop, panel->range.stop)};
    int64_t count = keys.stop - keys.start;
    if (count <= 0)
        return;
    bool has_mask = all->views[ATTENTION_MASK].dtype != DTYPE_NONE;
    Matrix mask_rows = reals_matrix(kernels, queries->scratch + all->rows_offset, count);
    if (has_mask && !queries_load_mask(queries, keys, &mask_rows))
        return;
    Upcoming next_k = {0};
    Upcoming next_v = {0};
    if (!block->is_loaded) {
        next_k = upcoming_keys(queries, ATTENTION_K, block->range.stop);
        next_v = upcoming_keys(queries, ATTENTION_V, block->range.stop);
        block->k = load_rows(queries, ATTENTION_K, block->range, all->by_panels.keys);
        block->v = load_rows(queries, ATTENTION_V, block->range, all->by_panels.values);
        block->is_loaded = true;
    }

    Matrix k = matrix_from(block->k, keys.start - block->range.start, 0);
    Matrix scores = reals_matrix(kernels, queries->scratch + all->by_panels.scores, panel->width);
    kernels->multiply(&(Product){count, panel->width, all->features, k, panel->q, .out = scores.address,
                                 .out_stride = panel->width, .alpha = all->given->scale,
                                 .upcoming = {next_k}});
    if (all->given->softcap != 0)
        kernels->cap(scores.address, all->given->softcap, count * panel->width);
    if (has_mask) {
        Matrix mask = reals_matrix(kernels, queries->scratch + all->by_panels.mask, panel->width);
        rows_to_columns(panel, mask, mask_rows, count);
        kernels->apply_mask(scores.address, mask.address, count * panel->width);
    }
    if (all->given->causal)
        hide_causally(panel, keys, scores);

    kernels->softmax_step(&(SoftmaxStep){panel->width, count, all->value_features, scores.address,
                                         panel->highest, panel->totals, panel->sums.address});
    Matrix v = matrix_from(block->v, keys.start - block->range.start, 0);
    kernels->multiply(&(Product){all->value_features, panel->width, count, matrix_transposed(v), scores,
                                 .out = panel->sums.address, .out_stride = panel->width,
                                 .addend = panel->sums.address, .addend_stride = panel->width, .alpha = 1,
                                 .upcoming = {next_v}});
}

static void finish_panel(const Panel *panel) {
    const Queries *queries = &panel->queries;
    const Attention *all = queries->all;
    const Kernels *kernels = all->kernels;
    Matrix rows = reals_matrix(kernels, queries->scratch + all->rows_offset, all->value_features);
    Matrix sums = matrix_transposed(panel->sums);
    kernels->convert(&rows, &sums, queries->count, all->value_features);
    for (int64_t row = 0; row < queries->count; row++) {
        double highest = element_load(reals_at(kernels, panel->highest, row), kernels->dtype);
        double total = element_load(reals_at(kernels, panel->totals, row), kernels->dtype);
        if (!queries_finish_row(queries, row, matrix_element(&rows, row, 0), highest, total, false)) {
            Queries one = queries_part(queries, row, 1);
            attend_by_rows(&one, true);
        }
    }
}

void attend_by_panels(const Queries *queries) {
    Panel panels[MOST_PANELS];
    int count = 0;
    for (int64_t first = 0; first < queries->count; first += queries->all->kernels->panel_width)
        panels[count++] = start_panel(queries, first);
    // Blocks start at fixed keys, so that a row's result does not depend on which others share its thread.
    KeyRange range = queries_key_range(queries);
    for (int64_t start = range.start - range.start % PANEL_METHOD_KEYS; start < range.stop;
         start += PANEL_METHOD_KEYS) {
        KeyBlock block = {{max_i64(start, range.start), min_i64(start + PANEL_METHOD_KEYS, range.stop)}};
        for (int i = 0; i < count; i++)
            attend_to_block(&panels[i], &block);
    }
    for (int i = 0; i < count; i++)
        finish_panel(&panels[i]);
}
