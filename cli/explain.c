// plait explain: the plan of what `run` would do.
#include <limits.h>
#include <stdio.h>

#include "cli/errand.h"
#include "cli/op_line.h"
#include "cli/progress.h"

// Those of `run` that shape a plan, so that one word turns that command into this one.
static const Option options[] = {
    {"output", OPTION_TEXTS, "FILE", "as for run, but nothing is written", 'o'},
    {"keep", OPTION_TEXTS, "NAME", "as for run, but nothing is kept"},
    {0},
};

static bool print_plan(Session *session, void *context, Error *error) {
    Plait__Job *message = context;
    for (size_t i = 0; i < message->n_outputs; i++)
        message->outputs[i]->file = (char *)protobuf_c_empty_string;
    Call *call = submit_and_wait(session, (Submission){.job = message, .explain = true}, NULL, error);
    if (!call)
        return false;
    fputs(call_result(call)->explanation, stdout);
    call_destroy(call);
    return true;
}

static ExitStatus explain(const Arguments *arguments, Launcher *launcher) {
    Errand errand = {arguments, launcher, .is_explained = true};
    ExitStatus status = errand_prepare(&errand);
    if (status == STATUS_DONE)
        status = errand_perform(&errand, print_plan, errand.job.message);
    job_release(&errand.job);
    return status;
}

const Command explain_command = {
    .name = "explain",
    .summary = "show the plan of an op or a job file, without running it",
    .usage = "OP TENSOR... [options] | JOB.json [options]",
    .details = "Takes what 'plait run' does. The workers start, because the plan rests on their speeds.\n",
    .examples = "  plait explain matmul a.npy b.npy --workers 4\n"
                "  plait explain job.json --connect tcp://host:7440\n",
    .tables = {options, connect_options, cluster_options, worker_options},
    .least_operands = 1,
    .most_operands = INT_MAX,
    .first_operand = op_line_add_options,
    .print_details = op_line_print_ops,
    .print_operand_help = op_line_print_help,
    .spans_ranks = true,
    .run = explain,
};
