// Fetches an operand that is read once, from memory, in tiles of a few neighbouring lines (rows or columns).
// It comes into the second cache, since the first has too few misses in flight to reach the memory's speed.
#pragma once

#include "backends/cpu/vector/common.h"
#include "core/numbers.h"

enum {
    LOOKAHEAD_BYTES = 16384
};

// In bytes.
typedef struct {
    int64_t lead; // from a place in a tile to that which is fetched for it
    int64_t step; // between lines
} Lookahead;

// For tiles of that many lines, of which so many bytes are used.
INLINE Lookahead lookahead_for(int lines, int64_t line_bytes, int64_t step) {
    int64_t tiles = divide_up(LOOKAHEAD_BYTES, max_i64(lines * line_bytes, 1));
    return (Lookahead){tiles * lines * step, step};
}

INLINE void look_ahead(const char *place, Lookahead lookahead, int lines) {
    place += lookahead.lead;
    UNROLL
    for (int line = 0; line < lines; line++, place += lookahead.step)
        prefetch_to_second_cache(place);
}
