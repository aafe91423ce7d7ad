// A worker's control thread: heartbeats, cancellation and the order to stop. It has a socket of its own, so
// that a long kernel never looks like a death.
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "core/wakeup.h"

typedef struct {
    // Set by the control thread.
    atomic_bool stopping;
    Error reason; // once `stopping`; without a code for an orderly end
    Wakeup stopped;
    atomic_uint_fast64_t cancelled_job;

    // Set by the executor.
    atomic_int_fast64_t memory_free;

    const char *address;
    double patience;
    void *socket;
    void *monitor;
    Wakeup finished;
    pthread_t thread;
} Control;

// A DEALER that the coordinator knows as the control ('c') or executor ('x') socket of the worker with that
// key. It is not yet connected.
MUST_CHECK void *worker_socket(void *context, char role, uint64_t key, Error *error);
MUST_CHECK bool worker_socket_connect(void *socket, const char *address, Error *error);

// `control` is zeroed but for `address`, `patience` and `memory_free`.
MUST_CHECK bool control_start(Control *control, void *context, uint64_t key, Error *error);

// After a start that succeeded.
void control_finish(Control *control);
