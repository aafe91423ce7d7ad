// plait serve: a coordinator, with or without workers, until it is told to stop.
#include <stdio.h>

#include "cli/cluster.h"
#include "cli/stop.h"
#include "proto/wire.h"

static const Option options[] = {
    {"listen", OPTION_TEXT, "ADDRESS", "by default " DEFAULT_ADDRESS "; port 0 picks a free one"},
    {"insecure", OPTION_FLAG, NULL, "allow an address that other machines can reach, without any check"},
    {"state", OPTION_TEXT, "DIR", "where to spool resident tensors; by default the temporary folder"},
    {"owner", OPTION_COUNT, "PID", "end when that process does", .least = 1},
    {"key", OPTION_UNSUPPORTED, "FILE", "this version has no keys or encryption"},
    {0},
};

static ExitStatus announce_and_wait(const char *address, void *context) {
    (void)context;
    printf("listening on %s\n", address);
    fflush(stdout);
    stop_wait_forever();
    return STATUS_DONE;
}

static ExitStatus serve(const Arguments *arguments, Launcher *launcher) {
    ClusterOptions cluster;
    Error error;
    if (!cluster_options_read(arguments, launcher, &cluster, &error))
        return command_misuse(&error);
    cluster.coordinator.listen = arguments_text(arguments, "listen", DEFAULT_ADDRESS);
    cluster.coordinator.insecure = arguments_find(arguments, "insecure") != NULL;
    cluster.coordinator.state = arguments_text(arguments, "state", NULL);
    pid_t owner = (pid_t)arguments_number(arguments, "owner", 0);
    if (!stop_catch_signals(&error) || (owner != 0 && !stop_with_owner(owner, &error)))
        return command_fail(&error);
    return cluster_host(&cluster, announce_and_wait, NULL, STATUS_DONE);
}

const Command serve_command = {
    .name = "serve",
    .summary = "run a coordinator and its workers",
    .usage = "[options]",
    .details =
        "Prints 'listening on ADDRESS' once the workers are ready, and starts them again if they die.\n"
        "Under mpirun or srun every rank is a worker, and rank 0 also coordinates.\n",
    .examples = "  plait serve --workers 2 --threads 1 --device cpu\n"
                "  mpirun -n 4 --bind-to none plait serve\n"
                "  plait serve --workers 0 --listen tcp://0.0.0.0:7440 --insecure\n",
    .tables = {options, cluster_options, worker_options},
    .spans_ranks = true,
    .run = serve,
};
