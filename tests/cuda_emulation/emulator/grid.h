// Runs a kernel's grid: one block at a time, and its threads as fibers.
#pragma once

#include "emulation.h"

enum {
    MAX_BLOCK_THREADS = 1024
};

typedef struct {
    const void *kernel;
    EmulatedCall call;
    const void *argument;
    dim3 blocks;
    dim3 threads;
    size_t shared_bytes;
    bool reversed; // blocks, warps and lanes go from the last to the first
} Grid;

void grid_run(const Grid *given);
