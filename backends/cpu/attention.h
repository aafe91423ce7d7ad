// What the two ways of computing attention share.
//
// All query heads of a key head are taken together, so that a key is read once for the group. Their rows are
// numbered by position first and head second: a run of rows then spans few positions, and a causal mask cuts
// it close to the diagonal.
#pragma once

#include "backends/cpu/launch.h"

enum {
    ROW_METHOD_ROWS = 32,   // at a time, at most
    ROW_METHOD_KEYS = 2032, // in a block, at most
    PANEL_METHOD_KEYS = 96,
    MOST_PANELS = 16,
};

// Offsets in scratch.
typedef struct {
    int64_t queries;
    int64_t sums;
    int64_t scores;
    int64_t mask;
    int64_t keys;
    int64_t values;
} AttentionScratch;

typedef struct {
    const View *views;
    const Kernels *kernels;
    const AttentionParameters *given;
    int64_t group;          // query heads for each key head
    int64_t keys;           // how many
    int64_t features;       // of queries and keys
    int64_t value_features; // of values and results
    Grid grid;              // over batches, key heads and their rows
    AttentionScratch by_rows;
    AttentionScratch by_panels;
    int64_t rows_offset; // in scratch: a panel on its way to or from being transposed
    int64_t state_offset;
    int64_t workspace_offset; // of the rows' first product
} Attention;

// Some rows of one key head.
typedef struct {
    const Attention *all;
    int64_t batch;
    int64_t key_head;
    int64_t first;
    int64_t count;
    char *scratch;
} Queries;

typedef struct {
    int64_t start;
    int64_t stop;
} KeyRange;

static inline Queries queries_part(const Queries *queries, int64_t first, int64_t count) {
    Queries part = *queries;
    part.first += first;
    part.count = count;
    return part;
}

// A row of q, out, lse or the mask.
static inline Matrix queries_row(const Queries *queries, int operand, int64_t row) {
    int64_t position = queries->first + row;
    int64_t head = queries->key_head * queries->all->group + take_digit(&position, queries->all->group);
    return matrix_from(view_matrix(&queries->all->views[operand], queries->batch, head), position, 0);
}

// k or v, from a key on.
static inline Matrix queries_keys(const Queries *queries, int operand, int64_t key) {
    return matrix_from(view_matrix(&queries->all->views[operand], queries->batch, queries->key_head), key, 0);
}

// The keys that the causal rule and the window show to at least one of the rows.
KeyRange queries_key_range(const Queries *queries);

// Loads the rows of q.
void queries_load(const Queries *queries, const Matrix *to);

// Loads the rows of the mask over some keys. False if it hides all of them.
bool queries_load_mask(const Queries *queries, KeyRange keys, const Matrix *to);

// Divides a row's weighted sums by the total of its weights, and stores them with the log-sum-exp. False,
// with nothing stored, if they are not finite and a hidden value may be the cause.
bool queries_finish_row(const Queries *queries, int64_t row, void *sums, double highest, double total,
                        bool careful);

// For a few rows, as when decoding: scores lie along the keys, and k and v are read in place. A careful run
// takes one row, and touches only the values that it sees.
void attend_by_rows(const Queries *queries, bool careful);
void attention_reserve_for_rows(Attention *all, Work *work);

// For many rows: each is a lane of a vector, and both products are register tiles.
void attend_by_panels(const Queries *queries);
void attention_reserve_for_panels(Attention *all, Work *work);
