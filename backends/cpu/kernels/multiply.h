// The register tile of matrix products: TILE_ROWS rows by TILE_VECTORS vectors. Elements of a are broadcast
// from wherever they lie, so only b ever needs packing.
#pragma once

#include "backends/cpu/kernels.h"
#include "backends/cpu/vector/common.h"
#include "core/numbers.h"

enum {
    PANEL_WIDTH = TILE_VECTORS * LANES,
    TURN = 32, // steps through the depth between two rounds of prefetching
};

#ifndef TILE_STEP
INLINE Vector add_products(Real element, Vector factors, Vector sums) {
    return vector_fma(vector_splat(element), factors, sums);
}
#define TILE_STEP add_products
#endif

// Walks through what is upcoming, at a pace that ends with the product.
typedef struct {
    Upcoming left;
    int64_t offset; // in the current run
    int64_t lines_per_turn;
} Prefetcher;

INLINE void prefetch_some(Prefetcher *prefetcher) {
    Upcoming *left = &prefetcher->left;
    for (int64_t line = 0; line < prefetcher->lines_per_turn && left->count > 0; line++) {
        prefetch_to_second_cache(left->address + prefetcher->offset);
        prefetcher->offset += CACHE_LINE;
        if (prefetcher->offset >= left->size) {
            prefetcher->offset = 0;
            left->address += left->step;
            left->count--;
        }
    }
}

typedef struct {
    const Real *a;
    const Real *b;
    Real *out;
    const Real *addend;
    int64_t rows;
    int64_t columns;
    Prefetcher *prefetcher;
} Tile;

// A tile of fewer rows than `height` repeats its last one, and does not store the repeats.
INLINE void multiply_tile(const Product *product, const Tile *tile, int height, int vectors) {
    const Real *a[TILE_ROWS];
    Vector sums[TILE_ROWS][TILE_VECTORS];
    UNROLL
    for (int row = 0; row < height; row++) {
        a[row] = tile->a + (row < height - 1 ? row : tile->rows - 1) * product->a.row_stride;
        UNROLL
        for (int i = 0; i < vectors; i++)
            sums[row][i] = vector_splat(0);
    }

    const int64_t a_step = product->a.column_stride;
    const int64_t b_step = product->b.row_stride;
    const int64_t depth = product->depth;
    const Real *b = tile->b;
    for (int64_t step = 0; step < depth;) {
        prefetch_some(tile->prefetcher);
        for (int64_t stop = min_i64(step + TURN, depth); step < stop; step++) {
            Vector factors[TILE_VECTORS];
            UNROLL
            for (int64_t i = 0; i < vectors; i++)
                factors[i] = vector_load(b + step * b_step + i * LANES, LANES);
            UNROLL
            for (int row = 0; row < height; row++) {
                Real element = a[row][step * a_step];
                UNROLL
                for (int i = 0; i < vectors; i++)
                    sums[row][i] = TILE_STEP(element, factors[i], sums[row][i]);
            }
        }
    }

    const Vector alpha = vector_splat((Real)product->alpha);
    const Tile at = *tile;
    const int64_t out_stride = product->out_stride;
    const int64_t addend_stride = product->addend_stride;
    UNROLL
    for (int row = 0; row < height; row++) {
        if (row == height - 1 && at.rows < height)
            break;
        UNROLL
        for (int64_t i = 0; i < vectors; i++) {
            int64_t left = i < vectors - 1 ? LANES : at.columns - i * LANES;
            Vector addend =
                at.addend ? vector_load(at.addend + row * addend_stride + i * LANES, left) : vector_splat(0);
            vector_store(at.out + row * out_stride + i * LANES, vector_fma(sums[row][i], alpha, addend),
                         left);
        }
    }
}

INLINE void multiply_tile_of_height(const Product *product, const Tile *tile, int height) {
    if (tile->columns > (int64_t)(TILE_VECTORS - 1) * LANES)
        multiply_tile(product, tile, height, TILE_VECTORS);
#if TILE_VECTORS == 4
    else if (tile->columns > (int64_t)2 * LANES)
        multiply_tile(product, tile, height, 3);
    else if (tile->columns > LANES)
        multiply_tile(product, tile, height, 2);
#endif
    else
        multiply_tile(product, tile, height, 1);
}

// Apart from its caller, whose loops would take the registers that the tile needs.
static __attribute__((noinline)) void multiply_any_tile(const Product *product, const Tile *tile) {
    if (tile->rows > 4)
        multiply_tile_of_height(product, tile, TILE_ROWS);
    else if (tile->rows > 2)
        multiply_tile_of_height(product, tile, 4);
    else
        multiply_tile_of_height(product, tile, 2);
}

// A deep tile takes long enough for them to arrive.
INLINE void prefetch_results(const Tile *tile, int64_t stride) {
    for (int64_t row = 0; row < tile->rows; row++) {
        for (int64_t column = 0; column < tile->columns; column += CACHE_LINE / (int64_t)sizeof(Real))
            prefetch_to_second_cache(tile->out + row * stride + column);
    }
}

// A strip of a's rows stays in the first cache while the panels of b stream past it.
static void multiply(const Product *product) {
    Prefetcher prefetcher = {product->upcoming};
    if (product->upcoming.count > 0) {
        int64_t turns = divide_up(product->rows, TILE_ROWS) * divide_up(product->columns, PANEL_WIDTH) *
                        divide_up(product->depth, TURN);
        int64_t lines = product->upcoming.count * divide_up(product->upcoming.size, CACHE_LINE);
        prefetcher.lines_per_turn = divide_up(lines, max_i64(turns, 1));
    }
    for (int64_t row = 0; row < product->rows;) {
        int64_t left = product->rows - row;
        // Two tiles of four rows keep the pipelines fuller than one of six and one of two.
        int64_t height = left == 7 || left == 8 ? 4 : min_i64(left, TILE_ROWS);
        for (int64_t column = 0; column < product->columns; column += PANEL_WIDTH) {
            Tile tile = {
                .a = (const Real *)product->a.address + row * product->a.row_stride,
                .b = (const Real *)product->b.address + column / PANEL_WIDTH * product->panel_stride,
                .out = (Real *)product->out + row * product->out_stride + column,
                .rows = height,
                .columns = min_i64(product->columns - column, PANEL_WIDTH),
                .prefetcher = &prefetcher,
            };
            if (product->addend)
                tile.addend = (const Real *)product->addend + row * product->addend_stride + column;
            if (product->out_stride > PANEL_WIDTH && product->depth >= 4 * TURN)
                prefetch_results(&tile, product->out_stride);
            multiply_any_tile(product, &tile);
        }
        row += height;
    }
}
