#include "worker/profiler.h"

#include "core/clock.h"
#include "core/energy.h"
#include "worker/cache_misses.h"

struct Profiler {
    const Program *program;
    double *seconds[ACTIVITY_COUNT]; // by step
    double last_charge;
    MissCounters misses;
    bool has_energy;
    EnergyReading energy;
    Plait__StepTimes times;
};

Profiler *profiler_start(Arena *arena, const Program *program, const Backend *backend) {
    Profiler *profiler = ARENA_NEW(arena, Profiler, 1);
    for (int activity = 0; profiler && activity < ACTIVITY_COUNT; activity++)
        profiler->seconds[activity] = ARENA_NEW(arena, double, program->steps.count);
    if (!profiler || arena->failed)
        return NULL;
    profiler->program = program;
    // Both counters are the host's, and would say nothing of a GPU.
    if (backend->capabilities.memory == MEMORY_HOST) {
        Error ignored;
        profiler->has_energy = energy_read(&profiler->energy, &ignored);
        profiler->misses = cache_misses_start(arena);
    }
    profiler->last_charge = clock_seconds();
    return profiler;
}

void profiler_charge(Profiler *profiler, const Step *step, Activity activity) {
    if (!profiler)
        return;
    double now = clock_seconds();
    profiler->seconds[activity][step - profiler->program->steps.items] += now - profiler->last_charge;
    profiler->last_charge = now;
}

Plait__StepTimes *profiler_stop(Profiler *profiler) {
    if (!profiler)
        return NULL;
    Plait__StepTimes *times = &profiler->times;
    plait__step_times__init(times);
    times->n_compute = times->n_transfer = times->n_wait = (size_t)profiler->program->steps.count;
    times->compute = profiler->seconds[ACTIVITY_COMPUTE];
    times->transfer = profiler->seconds[ACTIVITY_TRANSFER];
    times->wait = profiler->seconds[ACTIVITY_WAIT];
    times->cache_misses = cache_misses_stop(&profiler->misses);
    EnergyReading energy;
    Error ignored;
    bool has_energy = profiler->has_energy && energy_read(&energy, &ignored);
    times->joules = has_energy ? energy_joules_between(&profiler->energy, &energy) : -1;
    return times;
}
