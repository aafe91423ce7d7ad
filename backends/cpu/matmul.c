// Matrix products. The output is cut into blocks, each of which one thread takes through the whole depth, so
// the order of every sum is fixed. Operands are widened a piece at a time, on their way into the caches.
#include <math.h>
#include <stdlib.h>

#include "backends/cpu/launch.h"

enum {
    SKINNY_ROWS = 16,
    DOT_ROWS = 8,
    SKINNY_DEPTH = 4096,
    SKINNY_SUMS = 8192, // reals in a block of results that is added to again and again

    PANEL_BYTES_DEEP = 2048, // of a row of a, in one step through the depth
    STAGED_ROWS = 1020,      // of a block whose results need converting
    PACKED_A_ROWS = 48,
    PACKED_B_ROWS = 8,        // at a time, if they are contiguous
    UNPACKED_B_BYTES = 32768, // up to which b is read where it lies
    TILED_COLUMNS = 1024,     // in a block, at most
    NARROW_SIDE = 128,        // up to which packing the long operand would cost much of the time

    BLAS_SHORTEST_SIDE = 256,
    BLAS_BLOCK_SIDE = 4096,
};

// Above the products that a worker times as it starts, so that an idle one never loads OpenBLAS.
static const double blas_fewest_products = 0x1p28;

typedef struct Matmul Matmul;

// One block of one product, and where its sums gather.
typedef struct {
    const Matmul *all;
    int64_t rows;
    int64_t columns;
    Matrix a;
    Matrix b;
    Matrix bias;
    Matrix sums;
    char *scratch;
} Part;

struct Matmul {
    const View *views;
    const Kernels *kernels;
    const Blas *blas;
    double alpha;
    int64_t depth;
    void (*method)(const Part *part);
    Grid grid;
    int64_t depth_step;
    int64_t a_offset; // in scratch
    int64_t b_offset;
    int64_t sums_offset;
};

// The product over a range of the depth, without its operands. The first range adds the bias, and later ones
// what came before them.
static Product product_from(const Part *part, int64_t start) {
    const Matmul *all = part->all;
    Product product = {part->rows,
                       part->columns,
                       min_i64(all->depth - start, all->depth_step),
                       .out = part->sums.address,
                       .out_stride = part->sums.row_stride,
                       .alpha = all->alpha};
    if (start == 0 && part->bias.dtype == DTYPE_NONE)
        return product;
    Matrix addend = part->sums;
    if (start == 0 && matrix_has_rows_of(&part->bias, all->kernels->dtype))
        addend = part->bias;
    else if (start == 0)
        all->kernels->convert(&part->sums, &part->bias, part->rows, part->columns);
    product.addend = addend.address;
    product.addend_stride = addend.row_stride;
    return product;
}

// Gives the product its b, in panels of the register tile's width.
static void pack_b(const Part *part, Matrix b, Product *product) {
    const Kernels *kernels = part->all->kernels;
    int64_t padded = round_up(part->columns, kernels->lanes);
    int64_t bytes = product->depth * llabs(b.row_stride) * b.element_size;
    if (matrix_has_rows_of(&b, kernels->dtype) && padded == part->columns && bytes <= UNPACKED_B_BYTES) {
        product->b = b;
        product->panel_stride = kernels->panel_width;
        return;
    }
    int64_t width = min_i64(padded, kernels->panel_width);
    char *panels = part->scratch + part->all->b_offset;
    product->b = reals_matrix(kernels, panels, width);
    product->panel_stride = product->depth * width;
    if (padded > part->columns) // stale bytes might be subnormal numbers, which are slow
        kernels->fill(reals_at(kernels, panels, part->columns / width * product->panel_stride), 0,
                      product->panel_stride);
    int64_t strip = b.column_stride == 1 && padded > width ? PACKED_B_ROWS : product->depth;
    for (int64_t row = 0; row < product->depth; row += strip) {
        for (int64_t column = 0; column < part->columns; column += width) {
            Matrix to = reals_matrix(kernels,
                                     reals_at(kernels, panels, column * product->depth + row * width), width);
            Matrix from = matrix_from(b, row, column);
            kernels->convert(&to, &from, min_i64(product->depth - row, strip),
                             min_i64(part->columns - column, width));
        }
    }
}

static void multiply_in_tiles(const Part *part) {
    const Matmul *all = part->all;
    const Kernels *kernels = all->kernels;
    for (int64_t start = 0; start < all->depth; start += all->depth_step) {
        Product whole = product_from(part, start);
        pack_b(part, matrix_from(part->b, start, 0), &whole);
        int64_t height = matrix_has_rows_of(&part->a, kernels->dtype) ? part->rows : PACKED_A_ROWS;
        for (int64_t row = 0; row < part->rows; row += height) {
            Product strip = whole;
            strip.rows = min_i64(part->rows - row, height);
            strip.a = as_reals(kernels, matrix_from(part->a, row, start), strip.rows, strip.depth,
                               part->scratch + all->a_offset);
            strip.out = matrix_element(&part->sums, row, 0);
            if (whole.addend)
                strip.addend = (const char *)whole.addend + row * whole.addend_stride * kernels->element_size;
            kernels->multiply(&strip);
        }
    }
}

static void multiply_with_blas(const Part *part) {
    Product product = {part->rows,
                       part->columns,
                       part->all->depth,
                       part->a,
                       part->b,
                       .out = part->sums.address,
                       .out_stride = part->sums.row_stride,
                       .alpha = part->all->alpha};
    if (part->bias.dtype != DTYPE_NONE) {
        part->all->kernels->convert(&part->sums, &part->bias, part->rows, part->columns);
        product.addend = product.out;
    }
    blas_multiply(part->all->blas, &product);
}

static void give_skinny_operands(const Part *part, int64_t start, Product *product) {
    product->a = as_reals(part->all->kernels, matrix_from(part->a, 0, start), part->rows, product->depth,
                          part->scratch + part->all->a_offset);
    product->b = matrix_from(part->b, start, 0);
}

static void multiply_by_columns(const Part *part) {
    for (int64_t start = 0; start < part->all->depth; start += part->all->depth_step) {
        Product product = product_from(part, start);
        give_skinny_operands(part, start, &product);
        part->all->kernels->multiply_by_columns(&product);
    }
}

// Also serves products without depth.
static void multiply_by_rows(const Part *part) {
    const Matmul *all = part->all;
    const Kernels *kernels = all->kernels;
    for (int64_t row = 0; row < part->rows; row++)
        kernels->fill(matrix_element(&part->sums, row, 0), 0, part->columns);
    for (int64_t start = 0; start < all->depth; start += all->depth_step) {
        Product product = {part->rows, part->columns, min_i64(all->depth - start, all->depth_step),
                           .out = part->sums.address, .out_stride = part->sums.row_stride};
        give_skinny_operands(part, start, &product);
        kernels->accumulate_by_rows(&product);
    }
    for (int64_t row = 0; row < part->rows; row++) {
        char *sums = matrix_element(&part->sums, row, 0);
        if (all->alpha != 1)
            kernels->scale(sums, sums, all->alpha, part->columns);
        if (part->bias.dtype == DTYPE_NONE)
            continue;
        Matrix bias = as_reals(kernels, matrix_from(part->bias, row, 0), 1, part->columns,
                               part->scratch + all->b_offset);
        kernels->map(MAP_ADD, sums, (const void *[3]){sums, bias.address}, part->columns);
    }
}

static void multiply_block(void *context, int64_t item, char *scratch) {
    const Matmul *all = context;
    Block block = grid_block(&all->grid, item);
    Matrix out = view_block(&all->views[MATMUL_OUT], &block);
    Part part = {
        .all = all,
        .rows = block.rows,
        .columns = block.columns,
        .a = matrix_from(view_matrix(&all->views[MATMUL_A], block.batch[0], block.batch[1]), block.row, 0),
        .b = matrix_from(view_matrix(&all->views[MATMUL_B], block.batch[0], block.batch[1]), 0, block.column),
        .bias = view_block(&all->views[MATMUL_BIAS], &block),
        .sums = stage_results(all->kernels, out, block.columns, scratch + all->sums_offset),
        .scratch = scratch,
    };
    all->method(&part);
    finish_results(all->kernels, out, part.sums, block.rows, block.columns);
}

static void transpose_problem(View *views) {
    views_swap_axes(views, 2, 3);
    View a = views[MATMUL_A];
    views[MATMUL_A] = views[MATMUL_B];
    views[MATMUL_B] = a;
}

// Chooses between the product and its transpose, b^T @ a^T.
static void orient(View *views, const Kernels *kernels) {
    const View *out = &views[MATMUL_OUT];
    int64_t short_side = min_i64(out->dims[2], out->dims[3]);
    int64_t long_side = max_i64(out->dims[2], out->dims[3]);
    bool is_narrow =
        short_side == 1 || (short_side <= NARROW_SIDE && long_side > 4 * max_i64(short_side, 16));
    if (!is_narrow) {
        if (out->strides[3] != 1 && out->strides[2] == 1)
            transpose_problem(views);
        return;
    }
    // The long operand is b for the skinny kernels. If it lies along the depth and they would not do, it is
    // a: the register tile then streams it from memory as it computes, with no transposing pass before.
    if (out->dims[2] > out->dims[3])
        transpose_problem(views);
    const View *b = &views[MATMUL_B];
    bool lies_along_depth = b->strides[2] == 1 && b->strides[3] != 1;
    bool is_deep = b->dims[2] >= 2 * kernels->lanes;
    if (lies_along_depth ? short_side > (is_deep ? DOT_ROWS : 1)
                         : short_side > SKINNY_ROWS && out->strides[3] != 1)
        transpose_problem(views);
}

// The size of equal parts of a length, none much above `most`, in multiples of `unit`.
static int64_t even_step(int64_t length, int64_t most, int64_t unit) {
    return length <= most ? max_i64(length, 1) : round_up(divide_up(length, divide_up(length, most)), unit);
}

// Halves the blocks, across the side that costs less, until the threads have equal shares or many each.
static Grid share_out(const int64_t *dims, int64_t rows, int64_t columns, int64_t column_unit, int threads) {
    for (;;) {
        Grid grid =
            grid_of(dims, even_step(dims[2], rows, TILE_ROWS), even_step(dims[3], columns, column_unit));
        int64_t count = grid_count(&grid);
        if (count % threads == 0 || count >= 6 * (int64_t)threads)
            return grid;
        bool rows_can_split = grid.rows >= 8 * (int64_t)TILE_ROWS;
        if (grid.columns >= 2 * column_unit && (grid.columns * 2 >= grid.rows || !rows_can_split))
            columns = round_up(grid.columns / 2, column_unit);
        else if (rows_can_split)
            rows = divide_up(grid.rows, 2);
        else
            return grid;
    }
}

// A launch while its method is chosen.
typedef struct {
    const Launch *launch;
    Matmul all;
    Work work;
    const int64_t *dims; // of the output
    int threads;
    bool is_staged; // sums cannot gather in the output
} Plan;

static bool plan_by_columns(Plan *plan) {
    Matmul *all = &plan->all;
    const Kernels *kernels = all->kernels;
    const View *b = &all->views[MATMUL_B];
    int64_t rows = plan->dims[2];
    if (rows > DOT_ROWS || !is_loadable(kernels, b->dtype) || b->strides[2] != 1 || all->depth == 0 ||
        (b->strides[3] == 1 && b->dims[3] > 1) || (rows > 1 && all->depth < 2 * kernels->lanes))
        return false;
    all->method = multiply_by_columns;
    all->depth_step = even_step(all->depth, SKINNY_DEPTH, kernels->lanes);
    all->grid = share_out(plan->dims, rows, 512, kernels->panel_width, plan->threads);
    all->a_offset = work_reserve(&plan->work, rows * all->depth_step, kernels->element_size);
    return true;
}

static bool plan_by_rows(Plan *plan) {
    Matmul *all = &plan->all;
    const Kernels *kernels = all->kernels;
    const View *b = &all->views[MATMUL_B];
    bool is_small = plan->dims[2] > 2 && all->depth * b->dims[3] <= UNPACKED_B_BYTES / kernels->element_size;
    bool suits = plan->dims[2] <= SKINNY_ROWS && is_loadable(kernels, b->dtype) && b->strides[3] == 1;
    if (all->depth > 0 && (!suits || is_small))
        return false;
    int64_t rows = min_i64(plan->dims[2], SKINNY_ROWS);
    all->method = multiply_by_rows;
    all->depth_step = even_step(all->depth, SKINNY_DEPTH, kernels->lanes);
    all->grid =
        share_out(plan->dims, rows, max_i64(SKINNY_SUMS / rows, 2048), kernels->panel_width, plan->threads);
    all->a_offset = work_reserve(&plan->work, all->grid.rows * all->depth_step, kernels->element_size);
    all->b_offset = work_reserve(&plan->work, all->grid.columns, kernels->element_size);
    return true;
}

static bool plan_with_blas(Plan *plan) {
    Matmul *all = &plan->all;
    int64_t m = plan->dims[2];
    int64_t n = plan->dims[3];
    if (min_i64(min_i64(m, n), all->depth) < BLAS_SHORTEST_SIDE ||
        (double)m * (double)n * (double)all->depth < blas_fewest_products)
        return false;
    for (int i = MATMUL_OUT; i <= MATMUL_B; i++) {
        if (!blas_takes(&all->views[i], all->kernels->dtype))
            return false;
    }
    // With an alpha of zero it would not read the operands, and so lose their NaN.
    if (plan->is_staged || (float)all->alpha == 0 || !blas_is_ready(plan->launch->blas, all->kernels))
        return false;
    all->method = multiply_with_blas;
    all->grid =
        share_out(plan->dims, BLAS_BLOCK_SIDE, BLAS_BLOCK_SIDE, all->kernels->panel_width, plan->threads);
    return true;
}

// The packed block of b takes half of the second cache: a narrow one is deep, and a shallow one wide.
static void plan_in_tiles(Plan *plan) {
    Matmul *all = &plan->all;
    const Kernels *kernels = all->kernels;
    int size = kernels->element_size;
    int64_t room = plan->launch->second_cache / 2 / size;
    int64_t deepest =
        clamp_i64(room / round_up(plan->dims[3], kernels->lanes), PANEL_BYTES_DEEP / size, SKINNY_DEPTH);
    all->method = multiply_in_tiles;
    all->depth_step = even_step(all->depth, deepest, kernels->lanes);
    int64_t panels = max_i64(min_i64(room / all->depth_step, TILED_COLUMNS) / kernels->panel_width, 1);
    all->grid = share_out(plan->dims, plan->is_staged ? STAGED_ROWS : plan->dims[2],
                          panels * kernels->panel_width, kernels->panel_width, plan->threads);
    int64_t padded = round_up(
        all->grid.columns, all->grid.columns < kernels->panel_width ? kernels->lanes : kernels->panel_width);
    all->b_offset = work_reserve(&plan->work, padded * all->depth_step, size);
    all->a_offset = work_reserve(&plan->work, PACKED_A_ROWS * all->depth_step, size);
}

bool launch_matmul(Launch *launch, Error *error) {
    const Kernels *kernels = launch->kernels;
    orient(launch->views, kernels);
    const View *out = &launch->views[MATMUL_OUT];
    int64_t depth = launch->views[MATMUL_B].dims[2];
    // An element of b costs its products, or the time to read it.
    double rows = (double)out->dims[2];
    double result_cycles = (double)depth * fmax(0.5 / (double)kernels->lanes, 0.3 / rows) + 1;
    double results = rows * (double)(out->dims[0] * out->dims[1] * out->dims[3]);

    Plan plan = {
        .launch = launch,
        .all = {launch->views, kernels, launch->blas, launch->kernel->matmul.alpha, depth},
        .work = {multiply_block, &plan.all},
        .dims = out->dims,
        .threads = threads_worth_using(launch->threads, results * result_cycles),
        .is_staged = out->dtype != kernels->dtype || out->strides[3] != 1,
    };
    if (!plan_by_columns(&plan) && !plan_by_rows(&plan) && !plan_with_blas(&plan))
        plan_in_tiles(&plan);

    int64_t block_size = plan.all.grid.rows * plan.all.grid.columns;
    plan.all.sums_offset = work_reserve(&plan.work, plan.is_staged ? block_size : 0, kernels->element_size);
    plan.work.items = grid_count(&plan.all.grid);
    plan.work.item_cycles = (double)block_size * result_cycles + 100;
    return threads_run(launch->threads, &plan.work, error);
}
