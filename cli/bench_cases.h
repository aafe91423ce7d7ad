// What `plait bench` runs: at least one case for each op that computes. Views and updates have none.
#pragma once

#include "ops/op.h"

typedef struct {
    const char *op;                         // NULL after the last
    TensorType inputs[OP_MAX_NAMED_INPUTS]; // integers are drawn below the first axis of the first
    Setting setting;                        // optional
    bool multiplies;                        // its operations are multiply-adds, which the peak limits
} BenchCase;

// Those that depend on the memory's speed are larger than most processors' caches.
extern const BenchCase bench_cases[];

// The same kind of work with every long axis cut short.
BenchCase bench_case_shrink(const BenchCase *full);

// The inputs and the setting: "f32[1, 4096] f32[11008, 4096] transpose_b".
ShortText bench_case_text(const BenchCase *item);
