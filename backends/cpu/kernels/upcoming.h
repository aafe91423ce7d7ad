// How the register tile brings what is upcoming into the cache while it computes.
#pragma once

#include "backends/cpu/kernels.h"
#include "backends/cpu/vector/common.h"
#include "core/numbers.h"

enum {
    // Prefetches come in bursts of about this many lines. More would fill the queue of misses and stall the
    // tile.
    BURST_LINES = 8,
    UNROLLED_STEPS = 2,
    PACED_STEPS = VECTOR_BYTES == CACHE_LINE ? 2 : 4, // in a turn
    FIRST_CACHE = 32768,                              // bytes, at least
};

// Walks through what is upcoming, at a pace that ends with the product.
typedef struct {
    Upcoming left;
    const Upcoming *next;
    const Upcoming *end;
    int64_t offset; // in the current run
    int64_t turn;   // steps through the depth between two bursts
    int64_t lines_per_turn;
    bool fits_first_cache; // beside the product itself
} Prefetcher;

INLINE Prefetcher prefetcher_for(const Product *product) {
    Prefetcher prefetcher = {product->upcoming[0], product->upcoming + 1, product->upcoming,
                             .turn = product->depth};
    int64_t lines = 0;
    for (; prefetcher.end < product->upcoming + MOST_UPCOMING && prefetcher.end->count > 0; prefetcher.end++)
        lines += prefetcher.end->count * divide_up(prefetcher.end->size, CACHE_LINE);
    if (lines == 0 || product->depth == 0)
        return prefetcher;
    prefetcher.fits_first_cache =
        lines * CACHE_LINE + product->depth * product->columns * (int64_t)sizeof(Real) <= FIRST_CACHE / 2;
    // In floats, since a small product would feel so many integer divisions.
    float tiles = (float)(divide_up(product->rows, TILE_ROWS) * divide_up(product->columns, PANEL_WIDTH));
    float lines_per_tile = (float)lines / tiles;
    float depth = (float)product->depth;
    float turns = (float)(int64_t)(lines_per_tile / BURST_LINES + 1);
    prefetcher.turn = round_up((int64_t)((depth - 1) / turns) + 1, UNROLLED_STEPS);
    turns = (float)((int64_t)((depth - 1) / (float)prefetcher.turn) + 1);
    prefetcher.lines_per_turn = (int64_t)(lines_per_tile / turns) + 1;
    return prefetcher;
}

INLINE void prefetch_some(Prefetcher *prefetcher) {
    Upcoming *left = &prefetcher->left;
    for (int64_t bytes = prefetcher->lines_per_turn * CACHE_LINE; bytes > 0 && left->count > 0;) {
        int64_t offset = prefetcher->offset;
        for (int64_t stop = min_i64(offset + bytes, left->size); offset < stop; offset += CACHE_LINE) {
            if (prefetcher->fits_first_cache)
                __builtin_prefetch(left->address + offset);
            else
                prefetch_to_second_cache(left->address + offset);
        }
        bytes -= offset - prefetcher->offset;
        prefetcher->offset = offset < left->size ? offset : 0;
        if (offset < left->size)
            return;
        left->address += left->step;
        if (--left->count == 0 && prefetcher->next < prefetcher->end)
            *left = *prefetcher->next++;
    }
}

// The cheaper way for a small product, after which come a few contiguous blocks: each turn fetches a line of
// each. They go side by side, since memory serves several streams faster than one.
typedef struct {
    const char *places[MOST_UPCOMING];
    int64_t paces[MOST_UPCOMING]; // in bytes
} Pacer;

// False if a Pacer does not suit the product, or could not keep up with it.
INLINE bool pacer_start(Pacer *pacer, const Product *product) {
    if (product->upcoming[1].count == 0 || product->a.column_stride != 1 || product->depth < PACED_STEPS)
        return false;
    int64_t tiles = divide_up(product->rows, TILE_ROWS) * divide_up(product->columns, PANEL_WIDTH);
    int64_t turns = tiles * (product->depth / PACED_STEPS);
    float share = 1 / (float)turns;
    UNROLL
    for (int i = 0; i < MOST_UPCOMING; i++) {
        const Upcoming *block = &product->upcoming[product->upcoming[i].count > 0 ? i : 0];
        if (block->count != 1 || block->size > turns * CACHE_LINE)
            return false;
        pacer->places[i] = block->address;
        pacer->paces[i] = (int64_t)((float)(block->size - 1) * share) + 1;
    }
    return true;
}
