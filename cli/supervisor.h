// Keeps this process's own workers running.
#pragma once

#include "cli/ranks.h"
#include "coordinator/coordinator.h"

// Starts the ranks, and starts them anew whenever their world is lost, until a stop is requested. False if
// they cannot start at first, or several times in a row later. The caller ends them with `ranks_end`.
MUST_CHECK bool supervise(Ranks *ranks, Coordinator *coordinator, Error *error);
