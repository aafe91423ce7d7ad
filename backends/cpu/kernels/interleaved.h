// Some rows times a b whose columns are contiguous, which is read once, where it lies.
//
// A vector holds a few steps of the depth for several rows of a, one row in each cell, and meets those steps
// of a column in all of its cells. So no lane is idle, and a is read far less often than by dot products,
// whose speed the second cache would limit.
#pragma once

#include "backends/cpu/kernels.h"
#include "backends/cpu/kernels/lookahead.h"

enum {
    PASS_VECTORS = 3, // of rows, at most
    PASS_COLUMNS = REGISTERS / 4,
    UNROLLED_CELLS = REGISTERS > 16 ? 8 : 1, // with few registers, unrolling makes GCC spill sums
    RUN_BYTES = 8192,                        // of b, for each of several passes in turn
};

typedef Real Cell __attribute__((vector_size(CELL_BYTES), aligned(sizeof(Real)), may_alias));

// Some rows over some tiles of columns, through the whole depth.
typedef struct {
    int64_t row;
    int64_t column; // the first of the first tile
    int64_t tiles;
    int64_t spacing; // of a tile's columns
    int vectors;     // of rows
    const Real *a;   // interleaved
    Lookahead lookahead;
    int64_t pace; // bytes by which that moves on with each cache line
} Pass;

// The passes have nearly equal shares of the rows.
INLINE int vectors_of_pass(int64_t rows_left) {
    int64_t vectors = divide_up(rows_left, CELLS);
    return (int)divide_up(vectors, divide_up(vectors, PASS_VECTORS));
}

// Missing rows and steps are zero.
static void interleave_rows(const Product *product) {
    int64_t whole = product->depth / CELL_LANES;
    size_t rest = (size_t)(product->depth % CELL_LANES) * sizeof(Real);
    Cell *pass = product->workspace;
    for (int64_t first = 0, height; first < product->rows; first += height) {
        height = vectors_of_pass(product->rows - first) * (int64_t)CELLS;
        for (int64_t row = 0; row < height; row++) {
            bool is_present = first + row < product->rows;
            const Cell *from = (const Cell *)matrix_element(&product->a, is_present ? first + row : 0, 0);
            for (int64_t step = 0; step < whole; step++)
                pass[step * height + row] = is_present ? from[step] : (Cell){0};
            if (rest > 0) {
                pass[whole * height + row] = (Cell){0};
                memcpy(&pass[whole * height + row], &from[whole], is_present ? rest : 0);
            }
        }
        pass += divide_up(product->depth, CELL_LANES) * height;
    }
}

typedef struct {
    const Real *a;
    const char *b;
    int64_t columns[PASS_COLUMNS]; // offsets in bytes
    Vector sums[PASS_VECTORS][PASS_COLUMNS];
} PassState;

INLINE Vector repeat_last_steps(const void *from, DType dtype, int64_t left) {
    Vector padded = vector_load_as(from, dtype, left);
    return vector_repeat_cell(&padded);
}

INLINE void pass_step(PassState *state, int vectors, DType dtype, int64_t left) {
    Vector factors[PASS_VECTORS];
    UNROLL
    for (int i = 0; i < vectors; i++, state->a += LANES)
        factors[i] = vector_load(state->a, LANES);
    UNROLL
    for (int column = 0; column < PASS_COLUMNS; column++) {
        const void *from = state->b + state->columns[column];
        Vector steps =
            left < CELL_LANES ? repeat_last_steps(from, dtype, left) : vector_repeat_as(from, dtype);
        UNROLL
        for (int i = 0; i < vectors; i++)
            state->sums[i][column] = ADD_PRODUCTS(factors[i], steps, state->sums[i][column]);
    }
    state->b += CELL_LANES * loadable_size(dtype);
}

// Gives, in each cell, the totals of that cell in CELL_LANES vectors.
INLINE Vector total_cells(const Vector *sums) {
    Vector totals = vector_add_neighbours(sums[0], sums[1]);
#if REAL_BITS == 32
    totals = vector_add_neighbours(totals, vector_add_neighbours(sums[2], sums[3]));
#endif
    return totals;
}

static __attribute__((noinline)) void store_totals_one_by_one(Product product, int64_t row, int64_t column,
                                                              Vector totals) {
    const Real *addend = product.addend;
    for (int64_t i = 0; i < min_i64(product.rows - row, CELLS); i++) {
        for (int64_t j = 0; j < min_i64(product.columns - column, CELL_LANES); j++) {
            Real total = totals[i * CELL_LANES + j];
            ((Real *)product.out)[(row + i) * product.out_stride + column + j] =
                addend ? total + addend[(row + i) * product.addend_stride + column + j] : total;
        }
    }
}

INLINE void store_spaced_totals(const Product *product, int64_t row, int64_t column, int64_t spacing,
                                Vector totals) {
    Real cells[CELLS][CELL_LANES];
    totals *= (Real)product->alpha;
    memcpy(cells, &totals, sizeof totals);
    UNROLL
    for (int64_t i = 0; i < CELLS; i++) {
        if (row + i >= product->rows)
            break;
        if (product->addend) {
            const Real *addend = (const Real *)product->addend + (row + i) * product->addend_stride + column;
            UNROLL
            for (int64_t j = 0; j < CELL_LANES; j++)
                cells[i][j] += addend[j * spacing];
        }
        Real *out = (Real *)product->out + (row + i) * product->out_stride + column;
        UNROLL
        for (int64_t j = 0; j < CELL_LANES; j++)
            out[j * spacing] = cells[i][j];
    }
}

INLINE void store_totals(const Product *product, int64_t row, int64_t column, Vector totals) {
    Cell cells[CELLS];
    totals *= (Real)product->alpha;
    memcpy(cells, &totals, sizeof totals);
    if (column + CELL_LANES > product->columns) {
        store_totals_one_by_one(*product, row, column, totals);
        return;
    }
    const Real *addend = product->addend;
    UNROLL
    for (int64_t i = 0; i < CELLS; i++) {
        if (row + i >= product->rows)
            break;
        if (addend)
            cells[i] += *(const Cell *)(addend + (row + i) * product->addend_stride + column);
        *(Cell *)((Real *)product->out + (row + i) * product->out_stride + column) = cells[i];
    }
}

INLINE void run_tile(const Product *product, const Pass *pass, PassState state, int64_t column, int vectors,
                     DType dtype) {
    const char *fetching = state.b;
    const int64_t line = CACHE_LINE / loadable_size(dtype);
    int64_t left = product->depth;
    for (; left >= line; left -= line, fetching += pass->pace) {
        look_ahead(fetching, pass->lookahead, PASS_COLUMNS);
#pragma GCC unroll UNROLLED_CELLS
        for (int64_t i = 0; i < line; i += CELL_LANES)
            pass_step(&state, vectors, dtype, CELL_LANES);
    }
    if (left > 0)
        look_ahead(fetching, pass->lookahead, PASS_COLUMNS);
    for (; left >= CELL_LANES; left -= CELL_LANES)
        pass_step(&state, vectors, dtype, CELL_LANES);
    if (left > 0)
        pass_step(&state, vectors, dtype, left);
    UNROLL
    for (int64_t i = 0; i < vectors; i++) {
        UNROLL
        for (int j = 0; j < PASS_COLUMNS; j += CELL_LANES) {
            Vector totals = total_cells(&state.sums[i][j]);
            int64_t row = pass->row + i * CELLS;
            if (pass->spacing == 1)
                store_totals(product, row, column + j, totals);
            else
                store_spaced_totals(product, row, column + j * pass->spacing, pass->spacing, totals);
        }
    }
}

// In columns, from one tile to the next. Spaced tiles lie between each other.
INLINE int64_t tile_advance(int64_t spacing) {
    return spacing == 1 ? PASS_COLUMNS : 1;
}

// A tile at the edge is alone in its pass. It repeats the last column, and the repeats are not stored.
INLINE void run_pass_of(const Product *given_product, const Pass *given_pass, int vectors, DType dtype) {
    const Product product = *given_product; // copies that stores cannot change
    const Pass pass = *given_pass;
    int64_t step = product.b.column_stride * loadable_size(dtype);
    PassState state = {pass.a, product.b.address + pass.column * step};
    UNROLL
    for (int i = 0; i < PASS_COLUMNS; i++)
        state.columns[i] = min_i64(i * pass.spacing, product.columns - 1 - pass.column) * step;
    int64_t advance = tile_advance(pass.spacing);
    for (int64_t tile = 0; tile < pass.tiles; tile++, state.b += advance * step)
        run_tile(&product, &pass, state, pass.column + tile * advance, vectors, dtype);
}

INLINE void run_pass_as(const Product *product, const Pass *pass, DType dtype) {
    if (pass->vectors == 1)
        run_pass_of(product, pass, 1, dtype);
    else if (pass->vectors == 2)
        run_pass_of(product, pass, 2, dtype);
    else
        run_pass_of(product, pass, PASS_VECTORS, dtype);
}

// Apart from its caller, whose loops would take the registers that it needs.
static __attribute__((noinline)) void run_pass(const Product *product, const Pass *pass) {
#if REAL_BITS == 32
    if (product->b.dtype == DTYPE_F16)
        run_pass_as(product, pass, DTYPE_F16);
    else if (product->b.dtype == DTYPE_BF16)
        run_pass_as(product, pass, DTYPE_BF16);
    else
#endif
        run_pass_as(product, pass, REAL_DTYPE);
}

// Takes all rows over the pass's tiles. Each pass fetches its share of what comes next.
static void run_passes(const Product *product, Pass pass, int64_t share) {
    while (pass.row < product->rows) {
        pass.vectors = vectors_of_pass(product->rows - pass.row);
        run_pass(product, &pass);
        pass.row += pass.vectors * (int64_t)CELLS;
        pass.a += pass.vectors * divide_up(product->depth, CELL_LANES) * LANES;
        pass.lookahead.lead += share;
    }
}

static void multiply_interleaved(const Product *product) {
    interleave_rows(product);
    int64_t column_bytes = product->depth * product->b.element_size;
    int64_t step = product->b.column_stride * product->b.element_size;
    int64_t passes = divide_up(divide_up(product->rows, CELLS), PASS_VECTORS);
    int64_t share = divide_up(column_bytes, passes);
    int64_t tiles = product->columns / PASS_COLUMNS;
    // Later passes must find their tiles in the cache, and short ones would feel the cost of starting.
    int64_t run = passes == 1 ? tiles : divide_up(RUN_BYTES, PASS_COLUMNS * column_bytes + 1);
    Pass pass = {.spacing = 1,
                 .a = product->workspace,
                 .lookahead = lookahead_in_tiles(PASS_COLUMNS, column_bytes, step),
                 .pace = divide_up(CACHE_LINE, passes)};
    bool takes_neighbours = FETCHES_FAR && (passes > 1 || column_bytes >= LONG_LINE);
    if (!takes_neighbours && tiles > 1) {
        pass.spacing = tiles;
        pass.lookahead = lookahead_in_streams(tiles, column_bytes, step);
        if (passes > 1)
            pass.lookahead.lead = run * step;
    }
    for (int64_t tile = 0; tile < tiles; tile += run) {
        pass.column = tile * tile_advance(pass.spacing);
        pass.tiles = min_i64(tiles - tile, run);
        run_passes(product, pass, share);
    }
    if (tiles * PASS_COLUMNS < product->columns) {
        Pass edge = {.column = tiles * PASS_COLUMNS, .tiles = 1, .spacing = 1, .a = product->workspace};
        run_passes(product, edge, 0);
    }
}
