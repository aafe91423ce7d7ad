// Runs plans in one process: every worker's program on the CPU backend, with exchanges as copies. It fails
// the test on a deadlock, a mismatched transfer or a kernel that breaks its contract.
#pragma once

#include "backends/backend.h"
#include "core/array.h"
#include "plan/plan.h"

enum {
    MOST_WORKERS = 5
};

typedef struct {
    Arena arena;
    Backend *backend;
    LIST(Buffer *) buffers;       // all that it has made; a buffer's id is its index plus one
    Buffer **slots[MOST_WORKERS]; // of the last plan
} Simulator;

void simulator_open(Simulator *simulator);
void simulator_close(Simulator *simulator);

Array simulator_new_array(Simulator *simulator, const TensorType *type);

// Puts a box of the array on a worker.
Piece simulator_place(Simulator *simulator, const Array *array, int worker, const Box *box);

// `inputs` are the bytes that the coordinator has. Returns the plan's downloads.
Array *simulator_run(Simulator *simulator, const Plan *plan, const Array *inputs);

// The elements of a piece that was placed, or that the last plan kept.
Array simulator_read(const Simulator *simulator, const Piece *piece, DType dtype);
