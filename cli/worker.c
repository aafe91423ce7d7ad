// plait worker: one worker, or one on each of a launcher's ranks, for a coordinator that runs elsewhere.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/command.h"
#include "cli/ranks.h"
#include "cli/stop.h"

static const double default_wait_seconds = 60;
static const double default_drain_seconds = 25; // within the 30 that Kubernetes gives

enum {
    HIGHEST_PORT = 65535
};

static const Option options[] = {
    {"advertise", OPTION_TEXT, "HOST[:PORT]",
     "how other workers reach this one; by default as the coordinator does"},
    {"wait", OPTION_SECONDS, "SECONDS",
     "how long to wait for the coordinator, at first or again; 60 by default"},
    {"drain", OPTION_SECONDS, "SECONDS", "how long running jobs get after SIGTERM; 25 by default"},
    {"owner", OPTION_COUNT, "PID", "end when that process does", .least = 1},
    {0},
};

static bool read_advertised(const char *given, ShortText *host, WorkerOptions *worker, Error *error) {
    const char *start = strncmp(given, "tcp://", 6) == 0 ? given + 6 : given;
    size_t length = *start == '[' ? strcspn(start, "]") + (strchr(start, ']') != NULL) : strcspn(start, ":");
    char *end = (char *)start + length;
    long port = *end == ':' && end[1] ? strtol(end + 1, &end, 10) : 0;
    snprintf(host->chars, sizeof host->chars, "%.*s", (int)length, start);
    if (length == 0 || length >= 200 || *end || port < 0 || port > HIGHEST_PORT ||
        strpbrk(host->chars, "*/; ") || strcmp(host->chars, "0.0.0.0") == 0)
        return FAIL(error, ERROR_INVALID,
                    "--advertise takes a HOST or HOST:PORT that others can reach, not '%s'", given);
    worker->advertise = host->chars;
    worker->advertised_port = (int)port;
    return true;
}

// One that `serve` or `run` started is replaced by its starter instead, and needs no key.
static bool stand_alone(const Arguments *arguments, Key *key, WorkerOptions *worker, Error *error) {
    const char *key_path = command_key_path(arguments);
    if (key_path && !key_read(key, key_path, KEY_OF_PEER, error))
        return false;
    worker->key = key_path ? key : NULL;
    worker->returns = true;
    worker->leave = stop_after_draining(arguments_seconds(arguments, "drain", default_drain_seconds), error);
    return worker->leave != NULL;
}

static ExitStatus work(const Arguments *arguments, Launcher *launcher) {
    (void)launcher;
    WorkerSetup worker;
    ShortText host;
    Error error;
    const char *advertised = arguments_text(arguments, "advertise", NULL);
    if (!worker_setup_read(arguments, &worker, &error) ||
        (advertised && !read_advertised(advertised, &host, &worker.options, &error)))
        return command_misuse(&error);
    uint8_t token[WORKER_TOKEN_BYTES];
    worker.options.token = ranks_inherited_token(token) ? token : NULL;
    worker.options.address = command_address(arguments);
    worker.options.patience = arguments_seconds(arguments, "wait", default_wait_seconds);
    // A worker holds nothing that must be saved, so unless it drains, it stops at once, whatever it is doing.
    pid_t owner = (pid_t)arguments_number(arguments, "owner", 0);
    Key key;
    World world;
    if (!stop_catch_signals(&error) || !stop_enforce(0, STATUS_DONE, &error) ||
        (!worker.options.token && !stand_alone(arguments, &key, &worker.options, &error)) ||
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
    .details = "All of a coordinator's workers form one team. SIGTERM lets running jobs end first.\n",
    .examples = "  plait worker --connect tcp://host:7440 --device cuda:0\n"
                "  mpirun -n 8 --bind-to none plait worker --connect tcp://host:7440\n",
    .tables = {connect_options, worker_options, options},
    .run = work,
};
