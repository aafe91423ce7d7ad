// A brief measurement of a backend's speed, for the planner.
#pragma once

#include "backends/backend.h"

typedef struct {
    double operations_per_second[DTYPE_COUNT]; // in a product; that of f32 for dtypes that have none
    double bytes_per_second;                   // read and written by a copy
    double launch_seconds;
} Speeds;

// Uses at most `memory` bytes.
MUST_CHECK bool measure_speeds(Backend *backend, int64_t memory, Speeds *speeds, Error *error);

// A job gets the usual time of a device or a link, not its best. Sorts the samples, and is never 0.
double measure_median(double *samples, int count);
