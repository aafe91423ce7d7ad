#include "coordinator/scheduler.h"

#include <stdlib.h>

#include "coordinator/binding.h"
#include "coordinator/result.h"
#include "core/clock.h"

// Long enough for `serve` to restart its ranks.
static const double workerless_patience_seconds = 5;

typedef enum {
    JOB_STARTED,
    JOB_BLOCKED,
    JOB_FAILED
} Attempt;

static void join_turns(Scheduler *scheduler, Client *client) {
    Client **link = &scheduler->first_in_turn;
    while (*link)
        link = &(*link)->next_in_turn;
    *link = client;
    client->next_in_turn = NULL;
    client->is_in_turn = true;
}

void scheduler_notice(Scheduler *scheduler, Client *client) {
    scheduler->has_news = true;
    if (!client->is_in_turn)
        join_turns(scheduler, client);
}

void scheduler_fail(Scheduler *scheduler, Job *job, const Error *reason) {
    if (job->execution) {
        execution_cancel(job->execution, reason);
        return;
    }
    scheduler->jobs_failed += job->function && job->state != JOB_DELIVERING;
    client_reply_error(job->client, job->request, reason);
    scheduler_notice(scheduler, job->client);
    job_destroy(job);
}

void scheduler_finish(Scheduler *scheduler, Job *job) {
    Execution *execution = job->execution;
    Error error = execution->failure;
    const Plait__Job *message = job->function->job;
    if (execution->failed_node >= 0 && (size_t)execution->failed_node < message->n_nodes) {
        error_add_context(&error, "%s", message->nodes[execution->failed_node]->op);
        function_blame_node(job->function, execution->failed_node, &error);
    }
    bool is_streamed = false;
    bool succeeded =
        error.code == ERROR_NONE && result_commit_and_send(job, scheduler->store, &is_streamed, &error);
    scheduler->bytes_to_workers += succeeded ? (uint64_t)execution->plan->bytes_to_workers : 0;
    scheduler->jobs_done += succeeded;
    execution_destroy(execution, succeeded);
    job->execution = NULL;
    binding_unlock(job);
    binding_undo(job, scheduler->store);
    scheduler_notice(scheduler, job->client);
    if (!succeeded)
        scheduler_fail(scheduler, job, &error);
    else if (is_streamed)
        job_leave_queue(job);
    else
        job_destroy(job);
}

static bool is_available(const Member *member) {
    return !member->execution && !member->is_reserved;
}

static Member *find_stand_in(const Team *team, const Plan *plan, int rank) {
    const Member *planned = team->members[rank];
    for (int other = 0; other < team->size; other++) {
        Member *member = team->members[other];
        if (is_available(member) && members_are_alike(member, planned) &&
            program_new_bytes(&plan->programs[rank]) <= member_memory_left(member))
            return member;
    }
    return NULL;
}

// A job that must wait reserves its workers, so that a stream of narrower jobs cannot starve it.
static bool claim_workers(Team *team, const Plan *plan, Member **stand_in) {
    bool are_available = true;
    for (int rank = 0; rank < plan->worker_count; rank++)
        are_available &= plan->programs[rank].steps.count == 0 || is_available(team->members[rank]);
    int portable = are_available ? -1 : plan_portable_rank(plan);
    *stand_in = portable >= 0 ? find_stand_in(team, plan, portable) : NULL;
    if (are_available || *stand_in)
        return true;
    for (int rank = 0; rank < plan->worker_count; rank++)
        team->members[rank]->is_reserved |= plan->programs[rank].steps.count > 0;
    return false;
}

static Attempt wait_for_workers(Job *job, Error *error) {
    if (error->code != ERROR_UNAVAILABLE)
        return JOB_FAILED;
    if (job->workerless_since == 0)
        job->workerless_since = clock_seconds();
    if (clock_seconds() - job->workerless_since < workerless_patience_seconds)
        return JOB_BLOCKED;
    error_set(error, ERROR_UNAVAILABLE, "the coordinator has no worker, and none joined within %s",
              seconds_text(workerless_patience_seconds).chars);
    return JOB_FAILED;
}

// For a job that does not fit as things lie: the plan that it would get if the team dropped all that the
// store can send again. If there is none, the error gives the figures for that case.
static Plan *plan_after_eviction(const Scheduler *scheduler, PlanQuery query, bool explain, Error *error) {
    int64_t *bytes = error->code == ERROR_OUT_OF_MEMORY && query.team
                         ? calloc((size_t)query.team->size, sizeof *bytes)
                         : NULL;
    if (!bytes)
        return NULL;
    store_count_evictable(scheduler->store, query.team, bytes);
    query.evictable = bytes;
    Plan *plan = plan_uncached(&query, explain, error);
    free(bytes);
    return plan;
}

static bool fits_after_eviction(const Scheduler *scheduler, const PlanQuery *query, Error *error) {
    Plan *plan = plan_after_eviction(scheduler, *query, false, error);
    bool fits = plan != NULL;
    plan_destroy(plan);
    return fits;
}

static Attempt explain(const Scheduler *scheduler, Job *job, PlanQuery query, Error *error) {
    if (job->described.count > 0)
        query = (PlanQuery){query.function, query.residents, .described = &job->described};
    Plan *plan = plan_uncached(&query, true, error);
    if (!plan)
        plan = plan_after_eviction(scheduler, query, true, error);
    if (!plan)
        return wait_for_workers(job, error);
    bool was_sent = result_send_explanation(job, plan, error);
    plan_destroy(plan);
    return was_sent ? JOB_STARTED : JOB_FAILED;
}

static Attempt start_bound(Scheduler *scheduler, Job *job, Error *error) {
    PlanQuery query = {job->function, job->residents};
    if (!binding_choose_team(job, scheduler->membership, &query.team, error))
        return JOB_FAILED;
    if (job->explain)
        return explain(scheduler, job, query, error);
    if (!binding_is_free(job, query.team))
        return JOB_BLOCKED;
    uint64_t searches = scheduler->plans.searches;
    CachedPlan *cached = plan_cache_get(&scheduler->plans, &query, error);
    if (!cached && fits_after_eviction(scheduler, &query, error)) {
        for (int rank = 0; rank < query.team->size; rank++)
            query.team->members[rank]->is_reserved = !team_is_idle(query.team);
        if (!team_is_idle(query.team))
            return JOB_BLOCKED;
        store_evict(scheduler->store, query.team);
        cached = plan_cache_get(&scheduler->plans, &query, error);
    }
    if (!cached)
        return wait_for_workers(job, error);
    job->was_planned |= scheduler->plans.searches != searches;
    Member *stand_in = NULL;
    if (!claim_workers(query.team, cached->plan, &stand_in)) {
        cached_plan_release(cached);
        return JOB_BLOCKED;
    }
    job->execution = execution_start_take(++scheduler->last_execution, cached, query.team, stand_in,
                                          job->sources, &scheduler->store->spool, error);
    if (!job->execution)
        return JOB_FAILED;
    job->execution->owner = job;
    job->state = JOB_RUNNING;
    binding_lock(job, query.team);
    return JOB_STARTED;
}

static Attempt run_deletion(Store *store, Job *job, Error *error) {
    const Plait__Request *request = job->deletion;
    if (request->body_case == PLAIT__REQUEST__BODY_DELETE) {
        Resident *resident = store_find_name(store, request->delete_, error);
        if (!resident)
            return JOB_FAILED;
        store_unpublish(store, resident);
    }
    for (size_t i = 0;
         request->body_case == PLAIT__REQUEST__BODY_RELEASE && i < request->release->n_residents; i++) {
        Resident *resident =
            store_find_unnamed(store, request->release->residents[i], job->client->id, error);
        if (resident)
            store_unpublish(store, resident);
    }
    client_reply_done(job->client, job->request);
    return JOB_STARTED;
}

// False if the job must wait; else it is running, or has ended and is gone.
static bool try_job(Scheduler *scheduler, Job *job) {
    Error error;
    Attempt attempt = JOB_FAILED;
    if (job->deletion) {
        attempt = run_deletion(scheduler->store, job, &error);
    } else {
        if (binding_make(job, scheduler->store, &error))
            attempt = start_bound(scheduler, job, &error);
        if (!job->execution)
            binding_undo(job, scheduler->store);
    }
    if (attempt == JOB_FAILED)
        scheduler_fail(scheduler, job, &error);
    else if (attempt == JOB_STARTED && !job->execution)
        job_destroy(job);
    else if (attempt == JOB_STARTED && job->execution->running == 0)
        scheduler_finish(scheduler, job);
    return attempt != JOB_BLOCKED;
}

// The client's next job, if it may start. Jobs overlap only while none of them changes the store; a deletion
// can pass those that run, which hold their residents.
static Job *next_job(const Client *client) {
    Job *job = client->first;
    for (; job && job->state == JOB_RUNNING; job = job->next) {
        if (job->function->changes_store)
            return NULL;
    }
    if (!job || job->state != JOB_WAITING)
        return NULL;
    return job == client->first || job->deletion || !job->function->changes_store ? job : NULL;
}

// Gives each client one turn. One that used it goes to the back.
static void take_turns(Scheduler *scheduler) {
    for (Team *team = scheduler->membership->teams; team; team = team->next) {
        for (int rank = 0; team->epoch && rank < team->size; rank++)
            team->members[rank]->is_reserved = false;
    }
    Client *served = NULL;
    Client **served_end = &served;
    Client **link = &scheduler->first_in_turn;
    while (*link) {
        Client *client = *link;
        Job *job = next_job(client);
        if (client->first && (!job || !try_job(scheduler, job))) {
            link = &client->next_in_turn;
            continue;
        }
        *link = client->next_in_turn;
        client->next_in_turn = NULL;
        client->is_in_turn = client->first != NULL;
        if (client->is_in_turn) {
            scheduler->has_news = true;
            *served_end = client;
            served_end = &client->next_in_turn;
        } else if (client->is_gone) {
            store_forget_owner(scheduler->store, client->id);
            client_destroy(client);
        }
    }
    *link = served;
}

void scheduler_dispatch(Scheduler *scheduler) {
    while (scheduler->has_news) {
        scheduler->has_news = false;
        take_turns(scheduler);
    }
}

bool scheduler_check_early(Scheduler *scheduler, Job *job, Error *error) {
    // Earlier jobs may yet make or free what this one needs.
    if (job->previous)
        return true;
    PlanQuery query = {job->function, job->residents};
    CachedPlan *cached = NULL;
    uint64_t searches = scheduler->plans.searches;
    if (binding_make(job, scheduler->store, error) &&
        binding_choose_team(job, scheduler->membership, &query.team, error))
        cached = plan_cache_get(&scheduler->plans, &query, error);
    job->was_planned = scheduler->plans.searches != searches;
    bool may_run =
        cached || error->code == ERROR_UNAVAILABLE || fits_after_eviction(scheduler, &query, error);
    cached_plan_release(cached);
    binding_undo(job, scheduler->store);
    return may_run;
}

void scheduler_dismiss_take(Scheduler *scheduler, Client *client) {
    client->is_gone = true;
    Error reason = {ERROR_CANCELLED, "its client is gone"};
    for (Job *job = client->first, *next; job; job = next) {
        next = job->next;
        scheduler_fail(scheduler, job, &reason);
    }
    // What is left outside the queue is being delivered. Removing an entry disturbs a walk, so each starts
    // anew.
    size_t cursor = 0;
    for (Job *job; (job = table_next(&client->jobs, &cursor));) {
        if (job->state == JOB_DELIVERING) {
            job_destroy(job);
            cursor = 0;
        }
    }
    scheduler_notice(scheduler, client);
}

void scheduler_lose_team(Scheduler *scheduler, Team *team, const Error *reason) {
    Error stopping = {ERROR_UNAVAILABLE, "the coordinator is shutting down"};
    for (int rank = 0; rank < team->size; rank++) {
        Execution *execution = team->members[rank] ? team->members[rank]->execution : NULL;
        if (!execution)
            continue;
        execution_abandon(execution, reason->code == ERROR_NONE ? &stopping : reason);
        scheduler_finish(scheduler, execution->owner);
    }
    store_forget_team(scheduler->store, team);
    membership_dissolve(scheduler->membership, team, reason);
    scheduler->has_news = true;
}

void scheduler_count_jobs(const Scheduler *scheduler, uint64_t *waiting, uint64_t *running) {
    for (const Client *client = scheduler->first_in_turn; client; client = client->next_in_turn) {
        for (const Job *job = client->first; job; job = job->next)
            *(job->state == JOB_RUNNING ? running : waiting) += 1;
    }
}
