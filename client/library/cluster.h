// A cluster, and the handles of its residents. Both count references, so that the caller may end them in any
// order.
#pragma once

#include "client/library/boundary.h"
#include "client/library/server.h"
#include "client/session.h"
#include "core/table.h"

struct plait_cluster {
    int references;   // the caller's, and those of its other handles
    Session *session; // NULL once it is closed
    Server server;
    Wakeup interrupt;
    // There is one handle for each resident, so that each knows of every change.
    Table named_residents;
    Table unnamed_residents;
};

struct plait_resident {
    int references;
    plait_cluster *cluster;
    TensorType type;   // as its user sees it
    TensorType stored; // the same, unless it is quantized
    uint64_t id;       // of an unnamed one
    char name[];       // empty if it has none
};

// Refuses NULL, and one that is closed.
MUST_CHECK bool cluster_check(const plait_cluster *cluster, Error *error);

plait_cluster *cluster_retain(plait_cluster *cluster);
void cluster_release(plait_cluster *cluster);

// As error_export, and if the failure is an interrupt, uses that up. The cluster may be NULL.
plait_code cluster_fail(plait_cluster *cluster, const Error *error, plait_error *exported);

// A new reference to the handle of a resident that the coordinator has described.
MUST_CHECK plait_resident *resident_acquire(plait_cluster *cluster, const Plait__Tensor *description,
                                            Error *error);

// Brings the handles of what a job has changed up to date. `cluster` is a plait_cluster.
void residents_notice_result(void *cluster, const Plait__Result *result);
