// The plait executable: `serve ADDRESS` starts a coordinator, and `worker ADDRESS` a worker.
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "coordinator/coordinator.h"
#include "core/log.h"
#include "worker/worker.h"

static bool serve(const char *address, Error *error) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    Coordinator *coordinator = coordinator_start(&(CoordinatorOptions){.listen = address}, error);
    if (!coordinator)
        return false;
    printf("listening on %s\n", coordinator_address(coordinator));
    fflush(stdout);
    int received = 0;
    sigwait(&signals, &received);
    coordinator_stop(coordinator);
    return true;
}

static bool work(const char *address, Error *error) {
    World world;
    WorkerOptions options = {.address = address, .device = "auto", .patience = 5};
    if (!world_join(&world, error) || !worker_run(&options, &world, error))
        return false;
    world_leave();
    return true;
}

int main(int argc, char **argv) {
    if (argc != 3 || (strcmp(argv[1], "serve") != 0 && strcmp(argv[1], "worker") != 0)) {
        fputs("usage: plait serve ADDRESS | plait worker ADDRESS\n", stderr);
        return 2;
    }
    Error error;
    if (strcmp(argv[1], "serve") == 0 ? serve(argv[2], &error) : work(argv[2], &error))
        return 0;
    log_line(LOG_ERROR, "%s", error.message);
    return 1;
}
