// Commits a job that has succeeded: its new residents, its updates and the pieces that it placed, all or
// none.
#pragma once

#include "coordinator/execution.h"

typedef struct {
    Store *store;
    Execution *execution;
    const Plait__Job *job;
    Resident *const *residents; // by input
    uint64_t client;
} Commit;

// Fills `kept`, by output, with the residents that it made, each with a reference for the caller.
MUST_CHECK bool commit_job(const Commit *commit, Resident **kept, Error *error);
