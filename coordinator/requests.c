#include "coordinator/requests.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "coordinator/described_cluster.h"
#include "coordinator/streams.h"
#include "core/numbers.h"

// One request being handled. A handler that fails leaves the reply to its caller.
typedef struct {
    Scheduler *scheduler;
    Store *store;
    Client *client;
    Parcel *parcel;
    const Plait__Request *request;
    uint64_t id;
    size_t clients;
} Context;

static Function *find_function(const Context *context, const Plait__Run *run, Error *error) {
    if (run->what_case == PLAIT__RUN__WHAT_JOB)
        return function_create_take(&context->parcel->arena, run->job, &context->store->spool, error);
    Function *function = NULL;
    if (run->what_case == PLAIT__RUN__WHAT_FUNCTION)
        function = table_get(&context->client->functions, &run->function, sizeof run->function);
    if (function)
        function->references++;
    else if (run->what_case == PLAIT__RUN__WHAT_FUNCTION)
        error_set(error, ERROR_NOT_FOUND, "this client has prepared no function %" PRIu64, run->function);
    else
        error_set(error, ERROR_INVALID, "the run has neither a job nor a function");
    return function;
}

static bool admit(const Context *context, Job *job, Error *error) {
    const Plait__Run *run = context->request->run;
    job->explain = run->explain;
    if (run->cluster && !run->explain)
        return FAIL(error, ERROR_INVALID,
                    "a job cannot run on a described cluster, only be explained for it");
    if (run->cluster && !described_cluster_read(&job->arena, run->cluster, &job->described, error))
        return FAIL_IN(error, "the described cluster");
    job->function = find_function(context, run, error);
    if (!job->function)
        return false;
    size_t inputs = job->function->job->n_inputs;
    job->arguments = ARENA_NEW(&job->arena, Contents, inputs);
    job->residents = ARENA_NEW(&job->arena, Resident *, inputs);
    job->sources = ARENA_NEW(&job->arena, Contents *, inputs);
    if (job->arena.failed)
        return FAIL_NO_MEMORY(error);
    return upload_start(job, run, &context->store->spool, error) &&
           (job->state != JOB_UPLOADING || scheduler_check_early(context->scheduler, job, error));
}

static bool handle_run(const Context *context, Error *error) {
    Job *job = job_create(context->client, context->id, error);
    if (!job)
        return false;
    if (!admit(context, job, error))
        scheduler_fail(context->scheduler, job, error);
    else if (job->state == JOB_UPLOADING)
        upload_grant(job, QUEUED_MESSAGES);
    scheduler_notice(context->scheduler, context->client);
    return true;
}

static Job *find_job(const Context *context, JobState state, const char *doing, Error *error) {
    Job *job = job_find(context->client, context->id);
    if (job && job->state == state)
        return job;
    error_set(error, ERROR_NOT_FOUND, "no job with id %" PRIu64 " is %s", context->id, doing);
    return NULL;
}

static bool handle_chunk(const Context *context, Error *error) {
    Job *job = find_job(context, JOB_UPLOADING, "taking chunks", error);
    if (!job)
        return false;
    if (!upload_take_chunk(job, context->request->chunk, &context->parcel->payload, &context->store->spool,
                           error))
        scheduler_fail(context->scheduler, job, error);
    else if (job->state == JOB_UPLOADING)
        upload_grant(job, 1);
    else
        scheduler_notice(context->scheduler, context->client);
    return true;
}

static bool handle_credit(const Context *context, Error *error) {
    Job *job = find_job(context, JOB_DELIVERING, "giving chunks", error);
    if (!job)
        return false;
    bool is_done = false;
    bool was_sent = delivery_send(job, context->request->credit->chunks, &is_done, error);
    if (!was_sent || is_done)
        job_destroy(job);
    return was_sent;
}

static bool handle_cancel(const Context *context, Error *error) {
    (void)error;
    Job *job = job_find(context->client, context->request->cancel);
    client_reply_done(context->client, context->id);
    // A job that is being delivered has had its reply.
    if (job && job->state == JOB_DELIVERING)
        job_destroy(job);
    else if (job)
        scheduler_fail(context->scheduler, job, &(Error){ERROR_CANCELLED, "the job was cancelled"});
    return true;
}

static bool handle_prepare(const Context *context, Error *error) {
    Client *client = context->client;
    Function *function = function_create_take(&context->parcel->arena, context->request->prepare,
                                              &context->store->spool, error);
    if (!function)
        return false;
    function->id = ++client->last_function;
    if (!table_put(&client->functions, &function->id, sizeof function->id, function)) {
        function_release(function);
        return FAIL_NO_MEMORY(error);
    }
    Plait__Reply reply = PLAIT__REPLY__INIT;
    reply.body_case = PLAIT__REPLY__BODY_FUNCTION;
    reply.function = function->id;
    client_reply(client, context->id, &reply, NULL);
    return true;
}

// Earlier jobs may still need what is deleted, so it waits behind them.
static bool handle_deletion(const Context *context, Error *error) {
    const Plait__Request *request = context->request;
    for (size_t i = 0;
         request->body_case == PLAIT__REQUEST__BODY_RELEASE && i < request->release->n_functions; i++)
        function_release(
            table_remove(&context->client->functions, &request->release->functions[i], sizeof(uint64_t)));
    Job *job = job_create(context->client, context->id, error);
    if (!job)
        return false;
    job->deletion = request;
    job->arena = context->parcel->arena;
    context->parcel->arena = (Arena){0};
    scheduler_notice(context->scheduler, context->client);
    return true;
}

static int compare_names(const void *a, const void *b) {
    return strcmp((*(Plait__Tensor *const *)a)->name, (*(Plait__Tensor *const *)b)->name);
}

static bool handle_list(const Context *context, Error *error) {
    const char *name = context->request->list->name;
    const Table *names = &context->store->by_name;
    const Resident *only = *name ? store_find_name(context->store, name, error) : NULL;
    if (*name && !only)
        return false;
    Plait__Listing listing = PLAIT__LISTING__INIT;
    listing.n_tensors = only ? 1 : names->count;
    context->parcel->arena.limit = 0;
    listing.tensors =
        wire_new_messages(&context->parcel->arena, &plait__tensor__descriptor, (int)listing.n_tensors);
    if (!listing.tensors)
        return FAIL_NO_MEMORY(error);
    for (size_t i = 0, cursor = 0; i < listing.n_tensors; i++)
        resident_describe(&context->parcel->arena, only ? only : table_next(names, &cursor),
                          listing.tensors[i]);
    qsort(listing.tensors, listing.n_tensors, sizeof(Plait__Tensor *), compare_names);
    Plait__Reply reply = PLAIT__REPLY__INIT;
    reply.body_case = PLAIT__REPLY__BODY_LISTING;
    reply.listing = &listing;
    client_reply(context->client, context->id, &reply, NULL);
    return true;
}

static Plait__LinkSpeed *describe_link(Arena *arena, const LinkProfile *link) {
    Plait__LinkSpeed speed = PLAIT__LINK_SPEED__INIT;
    speed.seconds = link->seconds;
    speed.bytes_per_second = link->bytes_per_second;
    return arena_copy(arena, &speed, sizeof speed);
}

static void describe_member(Arena *arena, const Member *member, Plait__WorkerStatus *status) {
    const Plait__Join *about = member->about;
    status->host = about->host;
    status->pid = about->pid;
    status->backend = about->backend;
    status->device = about->device;
    status->speed = member->profile.operations_per_second[DTYPE_F32] / 1e9;
    status->memory_total = about->memory_total;
    status->memory_free = (uint64_t)min_i64(member->device_free, member_memory_left(member));
    status->memory_held = (uint64_t)member->held_bytes;
    status->threads = about->threads;
    status->team = member->team->epoch;
    status->rank = about->rank;
    status->busy = member->execution != NULL;
    status->between_workers =
        member->team->size > 1 ? describe_link(arena, &member->team->between_workers) : NULL;
    status->to_coordinator = describe_link(arena, &member->team->to_coordinator);
}

static bool handle_status(const Context *context, Error *error) {
    const Scheduler *scheduler = context->scheduler;
    Plait__Status status = PLAIT__STATUS__INIT;
    status.workers = wire_new_messages(&context->parcel->arena, &plait__worker_status__descriptor,
                                       membership_ready_workers(scheduler->membership, NULL));
    if (!status.workers)
        return FAIL_NO_MEMORY(error);
    for (const Team *team = scheduler->membership->teams; team; team = team->next) {
        for (int rank = 0; team->epoch && rank < team->size; rank++)
            describe_member(&context->parcel->arena, team->members[rank], status.workers[status.n_workers++]);
    }
    status.epoch = scheduler->membership->epoch;
    status.clients = context->clients;
    status.residents = context->store->by_id.count;
    scheduler_count_jobs(scheduler, &status.jobs_waiting, &status.jobs_running);
    status.jobs_done = scheduler->jobs_done;
    status.jobs_failed = scheduler->jobs_failed;
    status.plans = scheduler->plans.searches;
    status.bytes_to_workers = scheduler->bytes_to_workers;
    status.pid = getpid();
    Plait__Reply reply = PLAIT__REPLY__INIT;
    reply.body_case = PLAIT__REPLY__BODY_STATUS;
    reply.status = &status;
    client_reply(context->client, context->id, &reply, NULL);
    return true;
}

static bool handle_ping(const Context *context, Error *error) {
    (void)error;
    client_reply_done(context->client, context->id);
    return true;
}

static bool (*const handlers[])(const Context *context, Error *error) = {
    [PLAIT__REQUEST__BODY_RUN] = handle_run,         [PLAIT__REQUEST__BODY_CHUNK] = handle_chunk,
    [PLAIT__REQUEST__BODY_CREDIT] = handle_credit,   [PLAIT__REQUEST__BODY_CANCEL] = handle_cancel,
    [PLAIT__REQUEST__BODY_PREPARE] = handle_prepare, [PLAIT__REQUEST__BODY_RELEASE] = handle_deletion,
    [PLAIT__REQUEST__BODY_DELETE] = handle_deletion, [PLAIT__REQUEST__BODY_LIST] = handle_list,
    [PLAIT__REQUEST__BODY_STATUS] = handle_status,   [PLAIT__REQUEST__BODY_PING] = handle_ping,
};

void request_handle(Scheduler *scheduler, Client *client, Parcel *parcel, size_t clients) {
    Error error;
    const Plait__Request *request = parcel_unpack(parcel, &plait__request__descriptor, &error);
    Context context = {scheduler, scheduler->store,          client, parcel,
                       request,   request ? request->id : 0, clients};
    if (error.code == ERROR_NONE) {
        if (request->body_case >= COUNT_OF(handlers) || !handlers[request->body_case])
            error_set(&error, ERROR_UNSUPPORTED, "the request has no body that this version of plait knows");
        else if (handlers[request->body_case](&context, &error))
            return;
    }
    // An error ends the job that its request was part of.
    bool is_in_stream = request && (request->body_case == PLAIT__REQUEST__BODY_CHUNK ||
                                    request->body_case == PLAIT__REQUEST__BODY_CREDIT);
    Job *job = is_in_stream ? job_find(client, context.id) : NULL;
    if (job && !job->deletion)
        scheduler_fail(scheduler, job, &error);
    else
        client_reply_error(client, context.id, &error);
}
