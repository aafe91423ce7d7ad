// Tells a worker which of its shipments it can read or write in shared memory.
#pragma once

#include "coordinator/execution.h"

// Adds them to the order, which is in `arena`, and marks them in the share. `area` may be NULL.
void places_assign(Execution *execution, int rank, Area *area, Arena *arena, Plait__Execute *order);
