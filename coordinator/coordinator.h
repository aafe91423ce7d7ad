// The coordinator: serves clients, keeps resident tensors, plans jobs and runs them on its workers. It is one
// thread, which never waits on a peer.
#pragma once

#include <stdint.h>

#include "core/error.h"

enum {
    COORDINATOR_TOKEN_BYTES = 16
};

typedef struct {
    const char *listen; // for clients and workers; port 0 picks a free one
    bool insecure;      // allows `listen` to be other than loopback
    const char *state;  // the folder for spool files, made if need be; NULL for the temporary folder

    // Optional: a second address, on any interface, for workers that know the token and for no client.
    const char *worker_listen;
    const uint8_t *worker_token;
} CoordinatorOptions;

typedef struct Coordinator Coordinator;

// Binds its addresses, then serves on a thread of its own. The functions below are safe from any other.
MUST_CHECK Coordinator *coordinator_start(const CoordinatorOptions *options, Error *error);

// With the port that was picked.
const char *coordinator_address(const Coordinator *coordinator);
const char *coordinator_worker_address(const Coordinator *coordinator);

// How many of the workers that came through `worker_listen` are in teams that can take jobs.
int coordinator_ready_workers(const Coordinator *coordinator);

// Fails the jobs under way, tells the workers to end, and frees everything. Null-safe.
void coordinator_stop(Coordinator *coordinator);
