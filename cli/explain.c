// plait explain: the plan of what `run` would do.
#include <limits.h>
#include <stdio.h>

#include "cli/errand.h"
#include "cli/json_message.h"
#include "cli/op_line.h"
#include "cli/stop.h"
#include "client/connection.h"

// -o and --keep are here so that one word turns a command that runs into one that explains.
static const Option options[] = {
    {"cluster", OPTION_TEXT, "FILE", "plan for the workers that a JSON file describes, and start none"},
    {"output", OPTION_TEXTS, "FILE", "as for run, but nothing is written", 'o'},
    {"keep", OPTION_TEXTS, "NAME", "as for run, but nothing is kept"},
    {0},
};

static bool print_reply(const Plait__Reply *reply, Error *error) {
    if (reply->body_case == PLAIT__REPLY__BODY_ERROR) {
        error_set_remote(error, (int)reply->error->code, reply->error->message);
        return false;
    }
    if (reply->body_case != PLAIT__REPLY__BODY_RESULT)
        return FAIL(error, ERROR_INTERNAL, "the coordinator answered with something other than a plan");
    fputs(reply->result->explanation, stdout);
    return true;
}

// No tensor moves, so one request and its reply are all of it.
static bool ask(Connection *connection, Plait__Run *run, Error *error) {
    const uint64_t id = PING_ID + 1;
    Plait__Request request = PLAIT__REQUEST__INIT;
    request.body_case = PLAIT__REQUEST__BODY_RUN;
    request.run = run;
    connection_send(connection, id, &request, NULL);
    while (connection->failure.code == ERROR_NONE) {
        Parcel parcel;
        const Plait__Reply *reply = connection_receive(connection, &parcel);
        if (!reply && !connection_wait(connection, 1, error))
            return false;
        if (!reply)
            continue;
        bool is_answer = reply->id == id;
        bool was_printed = is_answer && print_reply(reply, error);
        parcel_release(&parcel);
        if (is_answer)
            return was_printed;
    }
    *error = connection->failure;
    return false;
}

static bool print_plan(Session *session, void *context, Error *error) {
    SessionOptions where = {.address = session_address(session), .interrupt = stop_wakeup()};
    Connection connection;
    bool done = connection_open(&connection, &where, error) && ask(&connection, context, error);
    connection_close(&connection);
    return done;
}

static bool read_cluster(const char *path, Plait__Run *run, Arena *arena, Error *error) {
    JsonFile file;
    if (json_file_open(&file, path, error))
        run->cluster = json_read_message(&file, &plait__cluster__descriptor, arena, error);
    json_file_close(&file);
    return run->cluster != NULL;
}

static ExitStatus explain_prepared(Errand *errand) {
    Plait__Run run = PLAIT__RUN__INIT;
    run.what_case = PLAIT__RUN__WHAT_JOB;
    run.job = errand->job.message;
    run.explain = true;
    for (size_t i = 0; i < run.job->n_outputs; i++)
        run.job->outputs[i]->file = (char *)protobuf_c_empty_string;
    const char *described = arguments_text(errand->arguments, "cluster", NULL);
    Error error;
    if (described && !read_cluster(described, &run, &errand->job.arena, &error))
        return command_fail(&error);
    if (described && !errand->launcher)
        errand->cluster.workers = 0;
    return errand_perform(errand, print_plan, &run);
}

static ExitStatus explain(const Arguments *arguments, Launcher *launcher) {
    const Option *idle = cluster_option_given(arguments);
    if (idle && arguments_find(arguments, "cluster")) {
        Error error;
        error_set(&error, ERROR_INVALID, "--%s cannot apply with --cluster: the file describes the workers",
                  idle->name);
        return command_misuse(&error);
    }
    Errand errand = {arguments, launcher, .is_explained = true};
    ExitStatus status = errand_prepare(&errand);
    if (status == STATUS_DONE)
        status = explain_prepared(&errand);
    job_release(&errand.job);
    return status;
}

const Command explain_command = {
    .name = "explain",
    .summary = "show the plan of an op or a job file, without running it",
    .usage = "OP TENSOR... [options] | JOB.json [options]",
    .details = "Takes what 'plait run' does. The workers start, because the plan rests on their speeds.\n",
    .examples = "  plait explain matmul a.npy b.npy --workers 4\n"
                "  plait explain job.json --connect tcp://host:7440\n"
                "  plait explain job.json --cluster cluster.json\n",
    .tables = {options, connect_options, cluster_options, worker_options},
    .least_operands = 1,
    .most_operands = INT_MAX,
    .first_operand = op_line_add_options,
    .print_details = op_line_print_ops,
    .print_operand_help = op_line_print_help,
    .spans_ranks = true,
    .run = explain,
};
