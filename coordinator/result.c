#include "coordinator/result.h"

#include "coordinator/commit.h"
#include "coordinator/streams.h"
#include "core/clock.h"

static void describe_plan(Arena *arena, const Plan *plan, Plait__Report *report) {
    report->workers = (uint32_t)plan->computing_workers;
    report->bytes_to_workers = (uint64_t)plan->bytes_to_workers;
    report->bytes_between_workers = (uint64_t)plan->bytes_between_workers;
    report->predicted_seconds = plan->seconds;
    report->collectives =
        wire_new_messages(arena, &plait__report__collectives_entry__descriptor, COLLECTIVE_COUNT);
    for (int i = 0; report->collectives && i < COLLECTIVE_COUNT; i++) {
        if (plan->collectives[i] == 0)
            continue;
        Plait__Report__CollectivesEntry *entry = report->collectives[report->n_collectives++];
        entry->key = (char *)collective_names[i];
        entry->value = (uint32_t)plan->collectives[i];
    }
}

// Everything in it but what the commit decides.
static bool start_result(Job *job, const Plan *plan, Plait__Result *result, Plait__Report *report,
                         Error *error) {
    const Function *function = job->function;
    plait__result__init(result);
    plait__report__init(report);
    result->report = report;
    result->n_outputs = function->job->n_outputs;
    result->outputs = wire_new_messages(&job->arena, &plait__tensor__descriptor, (int)result->n_outputs);
    result->updated = wire_new_messages(&job->arena, &plait__tensor__descriptor, function->update_count);
    describe_plan(&job->arena, plan, report);
    if (job->arena.failed)
        return FAIL_NO_MEMORY(error);
    for (size_t i = 0; i < result->n_outputs; i++)
        wire_describe(&job->arena, result->outputs[i], &plan->outputs[i].type);
    return !job->arena.failed || FAIL_NO_MEMORY(error);
}

static void send_result(Job *job, Plait__Result *result) {
    Plait__Reply reply = PLAIT__REPLY__INIT;
    reply.body_case = PLAIT__REPLY__BODY_RESULT;
    reply.result = result;
    client_reply(job->client, job->request, &reply, NULL);
}

static bool take_outputs(Job *job, Error *error) {
    const Plait__Job *message = job->function->job;
    const Execution *execution = job->execution;
    job->outputs = ARENA_NEW(&job->arena, Contents, message->n_outputs);
    if (!job->outputs)
        return FAIL_NO_MEMORY(error);
    for (size_t i = 0; i < message->n_outputs; i++) {
        int download = execution->plan->outputs[i].download;
        if (!message->outputs[i]->keep &&
            !contents_copy(&job->outputs[i], &execution->downloads[download], false, error))
            return false;
    }
    return true;
}

bool result_commit_and_send(Job *job, Store *store, bool *is_streamed, Error *error) {
    const Function *function = job->function;
    Execution *execution = job->execution;
    Plait__Result result;
    Plait__Report report;
    Resident **kept = ARENA_NEW(&job->arena, Resident *, function->job->n_outputs);
    Commit commit = {store, execution, function->job, job->residents, job->client->id};
    if (!start_result(job, execution->plan, &result, &report, error) || !take_outputs(job, error) ||
        !delivery_start(job, &result, error) || !commit_job(&commit, kept, error))
        return false;
    for (size_t i = 0; i < result.n_outputs; i++) {
        if (kept[i])
            resident_describe(&job->arena, kept[i], result.outputs[i]);
    }
    for (; result.n_updated < (size_t)function->update_count; result.n_updated++)
        resident_describe(&job->arena, job->residents[function->inputs_updated[result.n_updated]],
                          result.updated[result.n_updated]);
    if (report.n_collectives > 0)
        report.transport = (char *)execution->team->transport;
    report.allocations = execution->allocations;
    report.planned = job->was_planned;
    report.seconds = clock_seconds() - execution->started;
    send_result(job, &result);
    for (size_t i = 0; i < result.n_outputs; i++) {
        if (kept[i])
            store_release(store, kept[i]);
    }
    *is_streamed = result.streamed;
    return true;
}

bool result_send_explanation(Job *job, const Plan *plan, Error *error) {
    Plait__Result result;
    Plait__Report report;
    if (!start_result(job, plan, &result, &report, error))
        return false;
    result.explanation = plan->explanation.items;
    send_result(job, &result);
    return true;
}
