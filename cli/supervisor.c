#include "cli/supervisor.h"

#include "cli/stop.h"
#include "core/clock.h"
#include "core/log.h"

enum {
    RESTART_ATTEMPTS = 4
};
static const double start_limit_seconds = 300; // eight GPUs on a cold machine can take a minute
static const double departure_limit_seconds = 10;
static const double starting_check_seconds = 0.005;
static const double running_check_seconds = 0.1;
static const double first_pause_seconds = 0.2; // doubles with each attempt that fails

// True when they have been ready, even if they have died since, or a stop is requested.
static bool start(Ranks *ranks, Coordinator *coordinator, Error *error) {
    coordinator_take_most_ready_workers(coordinator); // those of earlier ranks
    if (!ranks_start(ranks, error))
        return false;
    double deadline = clock_seconds() + start_limit_seconds;
    while (!stop_wait(starting_check_seconds)) {
        if (coordinator_take_most_ready_workers(coordinator) >= ranks->count)
            return true;
        if (ranks_have_ended(ranks, error))
            return coordinator_take_most_ready_workers(coordinator) >= ranks->count;
        if (clock_seconds() > deadline)
            return FAIL(error, ERROR_TIMEOUT, "they were not ready after %.0f s", start_limit_seconds);
    }
    return true;
}

// True when a stop is requested. A rank that hangs never exits, but the coordinator drops its team.
static bool watch(Ranks *ranks, const Coordinator *coordinator, Error *error) {
    while (!stop_wait(running_check_seconds)) {
        if (ranks_have_ended(ranks, error))
            return false;
        if (coordinator_ready_workers(coordinator) < ranks->count)
            return FAIL(error, ERROR_UNAVAILABLE, "the coordinator has lost them");
    }
    return true;
}

// The ranks of an mpirun that was killed live on for a moment, and must not be taken for the new ones.
static void await_departure(const Coordinator *coordinator) {
    double deadline = clock_seconds() + departure_limit_seconds;
    while (coordinator_ready_workers(coordinator) > 0 && clock_seconds() < deadline) {
        if (stop_wait(starting_check_seconds))
            return;
    }
}

static bool restart(Ranks *ranks, Coordinator *coordinator, Error *error) {
    for (int attempt = 0; attempt < RESTART_ATTEMPTS; attempt++) {
        log_line(LOG_WARNING, "starting the workers again: %s", error->message);
        ranks_end(ranks, 0);
        await_departure(coordinator);
        if (stop_wait(first_pause_seconds * (1 << attempt)) || start(ranks, coordinator, error))
            return true;
    }
    return FAIL_IN(error, "giving up after %d attempts to start the workers again", RESTART_ATTEMPTS);
}

bool supervise(Ranks *ranks, Coordinator *coordinator, Error *error) {
    if (!start(ranks, coordinator, error))
        return FAIL_IN(error, "the workers could not start");
    while (!watch(ranks, coordinator, error)) {
        if (!restart(ranks, coordinator, error))
            return false;
    }
    return true;
}
