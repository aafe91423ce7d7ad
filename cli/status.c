// plait status: a coordinator's workers and counters.
#include <inttypes.h>
#include <stdio.h>

#include "cli/command.h"
#include "cli/listing.h"

static bool print_workers(const Plait__Status *status, Arena *arena, Error *error) {
    Listing listing = {arena};
    listing_add(&listing,
                "TEAM\tRANK\tHOST\tPID\tBACKEND\tTHREADS\tGFLOP/S\tHELD\tFREE\tTOTAL\tSTATE\tDEVICE");
    for (size_t i = 0; i < status->n_workers; i++) {
        const Plait__WorkerStatus *worker = status->workers[i];
        listing_add(
            &listing, "%" PRIu64 "\t%u\t%s\t%" PRId64 "\t%s\t%u\t%.1f\t%s\t%s\t%s\t%s\t%s", worker->team,
            worker->rank, worker->host, worker->pid, worker->backend, worker->threads, worker->speed,
            bytes_text((int64_t)worker->memory_held).chars, bytes_text((int64_t)worker->memory_free).chars,
            bytes_text((int64_t)worker->memory_total).chars, worker->busy ? "busy" : "idle", worker->device);
    }
    putchar('\n');
    return listing_print(&listing, error);
}

static void print_link(const char *name, const Plait__LinkSpeed *link) {
    if (link)
        printf("  %s: %s, %s/s\n", name, seconds_text(link->seconds).chars,
               bytes_text((int64_t)link->bytes_per_second).chars);
}

static void print_links(const Plait__Status *status) {
    for (size_t i = 0; i < status->n_workers; i++) {
        const Plait__WorkerStatus *worker = status->workers[i];
        if (worker->rank != 0 || !worker->to_coordinator)
            continue;
        printf("\nlinks of team %" PRIu64 "\n", worker->team);
        print_link("to the coordinator", worker->to_coordinator);
        if (i + 1 < status->n_workers && status->workers[i + 1]->team == worker->team)
            print_link("between its workers", worker->between_workers);
    }
}

static bool show(Session *session, const Arguments *arguments, Arena *arena, Error *error) {
    const Plait__Status *status = session_status(session, arena, error);
    if (!status)
        return false;
    if (arguments_find(arguments, "json"))
        return json_print_take(json_from_message(&status->base), error);
    printf("coordinator: %s, pid %" PRId64 "\n", session_address(session), status->pid);
    printf("workers: %zu, clients: %" PRIu64 ", resident tensors: %" PRIu64 "\n", status->n_workers,
           status->clients, status->residents);
    printf("jobs: %" PRIu64 " waiting, %" PRIu64 " running, %" PRIu64 " done, %" PRIu64 " failed\n",
           status->jobs_waiting, status->jobs_running, status->jobs_done, status->jobs_failed);
    if (status->n_workers > 0 && !print_workers(status, arena, error))
        return false;
    print_links(status);
    return true;
}

static ExitStatus run(const Arguments *arguments, Launcher *launcher) {
    (void)launcher;
    return command_with_session(arguments, show);
}

const Command status_command = {
    .name = "status",
    .summary = "show a coordinator's workers and jobs",
    .usage = "[options]",
    .examples = "  plait status\n"
                "  plait status --connect tcp://host:7440 --json\n",
    .tables = {connect_options, listing_options},
    .run = run,
};
