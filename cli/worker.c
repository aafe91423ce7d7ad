// plait worker: one worker, or one on each of a launcher's ranks, for a coordinator that runs elsewhere.
#include "cli/command.h"
#include "cli/ranks.h"
#include "cli/stop.h"

enum {
    DEFAULT_WAIT_SECONDS = 10
};

static const Option options[] = {
    {"wait", OPTION_COUNT, "SECONDS", "how long to wait for the coordinator at first; 10 by default",
     .least = 1},
    {"owner", OPTION_COUNT, "PID", "end when that process does", .least = 1},
    {0},
};

static ExitStatus work(const Arguments *arguments, Launcher *launcher) {
    (void)launcher;
    WorkerSetup worker;
    Error error;
    if (!worker_setup_read(arguments, &worker, &error))
        return command_misuse(&error);
    uint8_t token[WORKER_TOKEN_BYTES];
    worker.options.token = ranks_inherited_token(token) ? token : NULL;
    worker.options.address = command_address(arguments);
    worker.options.patience = (double)arguments_number(arguments, "wait", DEFAULT_WAIT_SECONDS);
    // A worker holds nothing that must be saved, so it stops at once, whatever it is doing.
    pid_t owner = (pid_t)arguments_number(arguments, "owner", 0);
    World world;
    if (!stop_catch_signals(&error) || !stop_enforce(0, STATUS_DONE, &error) ||
        (owner != 0 && !stop_with_owner(owner, &error)) || !world_join(&world, &error))
        return command_fail(&error);
    if (!worker_setup_run(&worker, &world, &error))
        launcher_abandon(&world, &error);
    world_leave();
    return STATUS_DONE;
}

const Command worker_command = {
    .name = "worker",
    .summary = "work for a coordinator",
    .usage = "[options]",
    .details = "The ranks of one launch form a team, which shards jobs among itself.\n",
    .examples = "  plait worker --connect tcp://host:7440 --device cuda:0\n"
                "  mpirun -n 8 --bind-to none plait worker --connect tcp://host:7440\n",
    .tables = {connect_options, worker_options, options},
    .run = work,
};
