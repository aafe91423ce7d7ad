// Decides when jobs run. A worker runs one job at a time, so collectives never cross; jobs on disjoint
// workers run side by side. Clients take turns, and each one's jobs take effect in the order sent.
#pragma once

#include "coordinator/client.h"
#include "coordinator/execution.h"

// Zeroed at first, but for the store and the membership.
typedef struct {
    Store *store;
    Membership *membership;
    PlanCache plans;
    Client *first_in_turn;
    bool has_news; // something has happened that may let a job start

    uint64_t last_execution;
    uint64_t jobs_done;
    uint64_t jobs_failed;
    uint64_t bytes_to_workers;
} Scheduler;

// Says that a job of the client has become ready.
void scheduler_notice(Scheduler *scheduler, Client *client);

// Starts every job that can start, if there is news.
void scheduler_dispatch(Scheduler *scheduler);

// Ends a job of which nothing is running any more.
void scheduler_finish(Scheduler *scheduler, Job *job);

// Fails a job in any state: at once, or when its workers have stopped.
void scheduler_fail(Scheduler *scheduler, Job *job, const Error *reason);

// Refuses what can be refused before a job's arguments are streamed.
MUST_CHECK bool scheduler_check_early(Scheduler *scheduler, Job *job, Error *error);

// Cancels the client's jobs and frees it, with its unnamed tensors, when the last has ended.
void scheduler_dismiss_take(Scheduler *scheduler, Client *client);

// Fails the team's jobs, forgets its pieces and dissolves it. A reason without a code is an orderly end.
void scheduler_lose_team(Scheduler *scheduler, Team *team, const Error *reason);

void scheduler_count_jobs(const Scheduler *scheduler, uint64_t *waiting, uint64_t *running);
