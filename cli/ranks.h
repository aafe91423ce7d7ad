// Workers that this process starts on its own machine: one as a child, more through mpirun.
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "cli/worker_setup.h"

// Start with only the first two fields set.
typedef struct {
    int count;
    const WorkerSetup *setup;

    char executable[PATH_MAX];
    pid_t child;           // the worker or mpirun; 0 if there is none
    char folder[PATH_MAX]; // holds all the files that Open MPI makes
} Ranks;

// The workers end by themselves when this process does, however that happens.
MUST_CHECK bool ranks_start(Ranks *ranks, Error *error);

// Whether they have ended. Only the call that first finds them so says how.
bool ranks_have_ended(Ranks *ranks, Error *how);

// Waits that long for them to end, then ends them, and removes their files.
void ranks_end(Ranks *ranks, double grace_seconds);

// In a worker that was started so: reads the token that came with it. False if there is none.
bool ranks_inherited_token(uint8_t token[WORKER_TOKEN_BYTES]);
