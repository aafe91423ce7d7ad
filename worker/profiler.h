// Times the steps of a job that asks for its profile. Every function takes NULL, for one that does not.
#pragma once

#include "backends/backend.h"
#include "core/program.h"
#include "proto/worker.pb-c.h"

typedef struct Profiler Profiler;

typedef enum {
    ACTIVITY_COMPUTE,
    ACTIVITY_TRANSFER,
    ACTIVITY_WAIT,
    ACTIVITY_COUNT,
} Activity;

// Lives in the arena. NULL if that fails.
Profiler *profiler_start(Arena *arena, const Program *program, const Backend *backend);

// Books the time since the last charge to a step of the program.
void profiler_charge(Profiler *profiler, const Step *step, Activity activity);

// What it gives lives in the same arena.
Plait__StepTimes *profiler_stop(Profiler *profiler);
