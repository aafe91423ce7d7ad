#include "backends/cpu/attention.h"

#include <math.h>

#include "backends/cpu/elements.h"

KeyRange queries_key_range(const Queries *queries) {
    const Attention *all = queries->all;
    const AttentionParameters *given = all->given;
    KeyRange range = {0, all->keys};
    if (given->causal)
        range.stop =
            clamp_i64((queries->first + queries->count - 1) / all->group + given->diagonal + 1, 0, all->keys);
    if (given->window)
        range.start =
            clamp_i64(queries->first / all->group + given->diagonal - given->window + 1, 0, range.stop);
    return range;
}

void queries_load(const Queries *queries, const Matrix *to) {
    const Attention *all = queries->all;
    // Rows that are a group apart belong to one head, and so to one matrix.
    for (int64_t row = 0; row < min_i64(all->group, queries->count); row++) {
        Matrix from = queries_row(queries, ATTENTION_Q, row);
        Matrix rows = matrix_from(*to, row, 0);
        rows.row_stride *= all->group;
        all->kernels->convert(&rows, &from, divide_up(queries->count - row, all->group), all->features);
    }
}

bool queries_load_mask(const Queries *queries, KeyRange keys, const Matrix *to) {
    bool shows_any = false;
    for (int64_t row = 0; row < queries->count; row++) {
        Matrix mask = matrix_from(queries_row(queries, ATTENTION_MASK, row), 0, keys.start);
        shows_any |=
            queries->all->kernels->load_mask(matrix_element(to, row, 0), &mask, keys.stop - keys.start);
    }
    return shows_any;
}

bool queries_finish_row(const Queries *queries, int64_t row, void *sums, double highest, double total,
                        bool careful) {
    const Attention *all = queries->all;
    const Kernels *kernels = all->kernels;
    bool may_hide = all->given->causal || all->views[ATTENTION_MASK].dtype != DTYPE_NONE;
    if (total == 0)
        kernels->fill(sums, 0, all->value_features);
    else if (may_hide && !careful && !isnan(total) && !isfinite(kernels->sum(sums, all->value_features)))
        return false;

    Matrix out = queries_row(queries, ATTENTION_OUT, row);
    Matrix staged = stage_results(kernels, out, all->value_features, sums);
    kernels->scale(staged.address, sums, total == 0 ? 0 : 1 / total, all->value_features);
    finish_results(kernels, out, staged, 1, all->value_features);
    if (all->views[ATTENTION_LSE].dtype != DTYPE_NONE) {
        Matrix lse = queries_row(queries, ATTENTION_LSE, row);
        element_store(lse.address, lse.dtype, highest + log(total));
    }
    return true;
}

static Queries queries_of(const Attention *all, int64_t item, char *scratch) {
    // Backwards, so that under a causal mask the dearest blocks go first and the threads end together.
    Block block = grid_block(&all->grid, grid_count(&all->grid) - 1 - item);
    return (Queries){all, block.batch[0], block.batch[1], block.row, block.rows, scratch};
}

static void run_rows(void *context, int64_t item, char *scratch) {
    Queries queries = queries_of(context, item, scratch);
    attend_by_rows(&queries, false);
}

static void run_panels(void *context, int64_t item, char *scratch) {
    Queries queries = queries_of(context, item, scratch);
    attend_by_panels(&queries);
}

// As many panels as share a block of keys while their queries and sums stay in the second cache, and fewer if
// the threads would otherwise lack work.
static Grid grid_of_panels(const Launch *launch, const Attention *all, const int64_t *dims, double cycles) {
    int64_t width = all->kernels->panel_width;
    int64_t panel_bytes = width * (all->features + all->value_features + 1) * all->kernels->element_size;
    int64_t panels = clamp_i64(launch->second_cache / 4 / panel_bytes, 1, MOST_PANELS);
    int64_t threads = threads_worth_using(launch->threads, cycles);
    Grid grid = grid_of(dims, panels * width, 1);
    while (threads > 1 && panels > 1 && grid_count(&grid) < 8 * threads) {
        panels /= 2;
        grid = grid_of(dims, panels * width, 1);
    }
    return grid;
}

bool launch_attention(Launch *launch, Error *error) {
    const View *views = launch->views;
    const int64_t *out_dims = views[ATTENTION_OUT].dims;
    const int64_t *key_dims = views[ATTENTION_K].dims;
    Attention all = {
        views,       launch->kernels, &launch->kernel->attention, out_dims[1] / key_dims[1], key_dims[2],
        key_dims[3], out_dims[3]};
    int64_t rows = all.group * out_dims[2];
    int64_t dims[LAUNCH_RANK] = {out_dims[0], key_dims[1], rows, 1};
    int64_t seen = all.given->window ? min_i64(all.given->window, all.keys) : all.keys;
    double elements = (double)(seen + 1) * (double)(all.features + all.value_features + 32);
    double row_cycles = elements / (double)(2 * all.kernels->lanes);

    Work work = {run_rows, &all};
    if (rows <= ROW_METHOD_ROWS && rows_are_few(all.kernels, rows)) {
        all.grid = grid_of(dims, rows, 1);
    } else {
        work.run = run_panels;
        all.grid = grid_of_panels(launch, &all, dims, row_cycles * (double)(dims[0] * dims[1] * rows));
        attention_reserve_for_panels(&all, &work);
    }
    attention_reserve_for_rows(&all, &work);
    work.items = grid_count(&all.grid);
    work.item_cycles = fmax(row_cycles * (double)all.grid.rows, 0.3 * elements);
    return threads_run(launch->threads, &work, error);
}
