#include "worker/measure_links.h"

#include <math.h>

#include "core/clock.h"

// Every member must take the same turns, so these do not adapt to the link.
enum {
    SMALL_TURNS = 8,
    HOPS_PER_SMALL_TURN = 4,
    LARGE_TURNS = 3,
    PROBE_CHUNKS = WORKER_WINDOW_BYTES / CHUNK_BYTES
};

// The best time for all members to pass that many bytes to the next.
static bool time_hops(Executor *executor, Buffer *buffer, int64_t bytes, int turns, int hops, double *seconds,
                      Error *error) {
    Collectives *collectives = executor->collectives;
    int size = collectives->size;
    Transfer transfers[] = {
        {TRANSFER_RECEIVE, (collectives->rank + size - 1) % size, .buffer = buffer, .offset = bytes,
         .bytes = bytes},
        {TRANSFER_SEND, (collectives->rank + 1) % size, .buffer = buffer, .bytes = bytes},
    };
    *seconds = INFINITY;
    for (int turn = 0; turn < turns; turn++) {
        double start = clock_seconds();
        for (int hop = 0; hop < hops; hop++) {
            if (!collectives_exchange(collectives, transfers, 2, &executor->link.control->abandon, error))
                return false;
        }
        *seconds = fmin(*seconds, fmax(clock_seconds() - start, 1e-9) / hops);
    }
    return true;
}

static bool measure_team(Executor *executor, int64_t bytes, Plait__LinkSpeed *speed, Error *error) {
    Backend *backend = executor->pool.backend;
    Buffer *buffer = backend->functions->allocate(backend, 2 * bytes, error);
    if (!buffer)
        return false;
    Kernel zero = {KERNEL_MAP,
                   {{DTYPE_U8, .buffer = buffer, .layout = layout_dense(&(Shape){1, {2 * bytes}})}},
                   .map.function = MAP_ZERO};
    double seconds = 0;
    bool is_measured =
        backend_launch(backend, &zero, error) &&
        time_hops(executor, buffer, 1, SMALL_TURNS, HOPS_PER_SMALL_TURN, &speed->seconds, error) &&
        time_hops(executor, buffer, bytes, LARGE_TURNS, 1, &seconds, error);
    if (is_measured)
        speed->bytes_per_second = (double)bytes / seconds;
    if (is_measured || executor_leave_team(executor, true))
        backend->functions->free(backend, buffer);
    return is_measured;
}

// The best time to ask the coordinator for that many full chunks and get them; for 0, one empty one.
static bool time_probes(Executor *executor, uint32_t chunks, int turns, double *seconds, Error *error) {
    Link *link = &executor->link;
    *seconds = INFINITY;
    for (int turn = 0; turn < turns; turn++) {
        double start = clock_seconds();
        Plait__FromWorker probe = PLAIT__FROM_WORKER__INIT;
        probe.body_case = PLAIT__FROM_WORKER__BODY_PROBE;
        probe.probe = chunks;
        if (!link_send(link, &probe, NULL, error))
            return false;
        for (uint32_t received = 0; received == 0 || received < chunks;) {
            Parcel parcel;
            const Plait__ToWorker *message = NULL;
            LinkState state = link_receive(link, heartbeat_seconds, &parcel, &message, error);
            if (state == LINK_ENDED)
                return false;
            if (state == LINK_QUIET)
                continue;
            received += message->body_case == PLAIT__TO_WORKER__BODY_CHUNK;
            if (message->body_case == PLAIT__TO_WORKER__BODY_FREE)
                executor_free_buffers(executor, message->free);
            parcel_release(&parcel);
        }
        *seconds = fmin(*seconds, fmax(clock_seconds() - start, 1e-9));
    }
    return true;
}

static bool measure_coordinator(Executor *executor, Plait__LinkSpeed *speed, Error *error) {
    double seconds = 0;
    if (!time_probes(executor, 0, SMALL_TURNS, &speed->seconds, error) ||
        !time_probes(executor, PROBE_CHUNKS, LARGE_TURNS, &seconds, error))
        return false;
    speed->bytes_per_second = PROBE_CHUNKS * CHUNK_BYTES / seconds;
    return true;
}

bool measure_links(Executor *executor, int64_t probe_bytes, Plait__Formed *report, Error *error) {
    const Collectives *collectives = executor->collectives;
    if (!collectives)
        report->between_workers = NULL;
    // The members share the coordinator's link, so one measures it: the least likely to be on its host.
    if (collectives && collectives->rank != collectives->size - 1)
        report->to_coordinator = NULL;
    return (!report->between_workers ||
            measure_team(executor, probe_bytes, report->between_workers, error)) &&
           (!report->to_coordinator || measure_coordinator(executor, report->to_coordinator, error));
}
