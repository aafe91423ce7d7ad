// What `plait bench` runs: at least one case for each op that computes. Views and updates have none.
#pragma once

#include "ops/op.h"

typedef struct {
    const char *op;                         // NULL after the last
    TensorType inputs[OP_MAX_NAMED_INPUTS]; // integers are drawn below the first axis of the first
    Setting setting;                        // optional
} BenchCase;

// Those that depend on the memory's speed are larger than most processors' caches.
extern const BenchCase bench_cases[];

// The same kind of work with every long axis cut short.
BenchCase bench_case_shrink(const BenchCase *full);

// Twice the multiply-adds of its products, if it has any, and one pass over its operands. The op's own `cost`
// would not do: that estimates time for the planner, and counts more.
Cost bench_case_work(const BenchCase *item, const Node *node);

// The inputs and the setting: "f32[1, 4096] f32[11008, 4096] transpose_b".
ShortText bench_case_text(const BenchCase *item);
