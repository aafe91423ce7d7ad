// The MPI world that a launcher started this process in, and collectives on it. Only the thread that joined
// may use these.
#pragma once

#include <stddef.h>

#include "collectives/collectives.h"

typedef struct {
    int rank;
    int size;
    int local_rank; // among the ranks of this host
    int local_size;
    uint64_t id; // the same on all ranks, and different in every launch
} World;

// Whether mpirun or srun started this process. MPI_Init would otherwise spawn a daemon and take 0.6 s.
bool world_is_launched(void);

// Initialises MPI under a launcher; without one, gives a world of one.
MUST_CHECK bool world_join(World *world, Error *error);

// Gives every rank the bytes of rank 0, without spinning while it waits.
MUST_CHECK bool world_share(const World *world, void *bytes, size_t size, Error *error);

// Waits for all ranks to leave.
void world_leave(void);

// Ends every rank with the status, for when the others may never come to leave.
_Noreturn void world_abort(int status);

// Collectives among all ranks, on host memory.
MUST_CHECK Collectives *world_collectives_create(const World *world, Error *error);
