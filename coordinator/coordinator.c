// The coordinator's thread: one loop over its listeners.
#include "coordinator/coordinator.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "coordinator/requests.h"
#include "coordinator/workers.h"
#include "core/clock.h"
#include "core/wakeup.h"

enum {
    PUBLIC,
    FOR_WORKERS,
    LISTENER_COUNT
};
enum {
    MESSAGES_PER_TURN = 64
};

struct Coordinator {
    void *context;
    Listener listeners[LISTENER_COUNT];
    uint8_t token[COORDINATOR_TOKEN_BYTES];
    Store store;
    Membership membership;
    Scheduler scheduler;
    Table clients; // by route
    uint64_t last_client;

    atomic_int ready_workers;
    Wakeup stop;
    pthread_t thread;
};

static void dismiss(Coordinator *coordinator, Client *client) {
    table_remove(&coordinator->clients, client->peer.route.id, client->peer.route.size);
    scheduler_dismiss_take(&coordinator->scheduler, client);
}

static void handle_closed_connections(Coordinator *coordinator, Listener *listener) {
    for (int connection; (connection = listener_next_closed(listener)) >= 0;) {
        workers_handle_closed(&coordinator->scheduler, listener, connection);
        size_t cursor = 0;
        for (Client *client; (client = table_next(&coordinator->clients, &cursor));) {
            if (client->peer.listener == listener && client->peer.connection == connection) {
                dismiss(coordinator, client);
                cursor = 0;
            }
        }
    }
}

static void handle_client(Coordinator *coordinator, const Peer *peer, Parcel *parcel) {
    Client *client = table_get(&coordinator->clients, peer->route.id, peer->route.size);
    if (!client || client->peer.connection != peer->connection) {
        handle_closed_connections(coordinator, peer->listener);
        client = table_get(&coordinator->clients, peer->route.id, peer->route.size);
    }
    if (!client) {
        client = peer_is_connected(peer) ? client_create(peer, ++coordinator->last_client) : NULL;
        if (!client)
            return;
        if (!table_put(&coordinator->clients, client->peer.route.id, client->peer.route.size, client)) {
            client_destroy(client);
            return;
        }
    }
    client->peer.route.delimited = peer->route.delimited;
    request_handle(&coordinator->scheduler, client, parcel, coordinator->clients.count);
}

static void handle_messages(Coordinator *coordinator, int index) {
    Listener *listener = &coordinator->listeners[index];
    Parcel parcel;
    for (int i = 0; i < MESSAGES_PER_TURN && parcel_receive(listener->socket, true, &parcel); i++) {
        Peer peer = {listener, parcel.route, parcel.connection};
        uint64_t key = 0;
        bool is_control = false;
        if (route_is_worker(&peer.route, &key, &is_control)) {
            if (!is_control && !membership_find(&coordinator->membership, key))
                handle_closed_connections(coordinator, listener);
            workers_handle(&coordinator->scheduler, &peer, &parcel,
                           index == FOR_WORKERS ? coordinator->token : NULL);
        } else if (index == PUBLIC) {
            handle_client(coordinator, &peer, &parcel);
        }
        parcel_release(&parcel);
        scheduler_dispatch(&coordinator->scheduler);
    }
}

static void serve(Coordinator *coordinator) {
    int listeners = coordinator->listeners[FOR_WORKERS].socket ? 2 : 1;
    zmq_pollitem_t items[1 + 2 * LISTENER_COUNT] = {{NULL, coordinator->stop.read_end, ZMQ_POLLIN, 0}};
    for (int i = 0; i < listeners; i++) {
        items[1 + 2 * i] = (zmq_pollitem_t){coordinator->listeners[i].socket, 0, ZMQ_POLLIN, 0};
        items[2 + 2 * i] = (zmq_pollitem_t){coordinator->listeners[i].monitor, 0, ZMQ_POLLIN, 0};
    }
    double last_check = clock_seconds();
    while (!items[0].revents) {
        zmq_poll(items, 1 + 2 * listeners, (long)(heartbeat_seconds * 1000));
        for (int i = 0; i < listeners; i++) {
            if (items[1 + 2 * i].revents)
                handle_messages(coordinator, i);
            if (items[2 + 2 * i].revents)
                handle_closed_connections(coordinator, &coordinator->listeners[i]);
        }
        double elapsed = clock_seconds() - last_check;
        if (elapsed >= heartbeat_seconds / 2) {
            workers_check_silence(&coordinator->scheduler,
                                  elapsed > 2 * heartbeat_seconds ? elapsed - heartbeat_seconds : 0);
            coordinator->scheduler.has_news = true;
            last_check += elapsed;
        }
        scheduler_dispatch(&coordinator->scheduler);
        atomic_store(
            &coordinator->ready_workers,
            membership_ready_workers(&coordinator->membership, &coordinator->listeners[FOR_WORKERS]));
    }
}

static void *coordinator_main(void *argument) {
    Coordinator *coordinator = argument;
    serve(coordinator);
    while (coordinator->membership.teams)
        scheduler_lose_team(&coordinator->scheduler, coordinator->membership.teams, &(Error){0});
    while (coordinator->clients.count > 0)
        dismiss(coordinator, table_next(&coordinator->clients, &(size_t){0}));
    scheduler_dispatch(&coordinator->scheduler);
    return NULL;
}

static void coordinator_destroy(Coordinator *coordinator) {
    plan_cache_release(&coordinator->scheduler.plans);
    store_close(&coordinator->store);
    table_release(&coordinator->membership.members);
    table_release(&coordinator->clients);
    for (int i = 0; i < LISTENER_COUNT; i++)
        listener_close(&coordinator->listeners[i]);
    if (coordinator->context)
        zmq_ctx_term(coordinator->context);
    wakeup_close(&coordinator->stop);
    free(coordinator);
}

static bool open_all(Coordinator *coordinator, const CoordinatorOptions *options, Error *error) {
    if (strncmp(options->listen, "tcp://", 6) != 0 && strncmp(options->listen, "ipc://", 6) != 0)
        return FAIL(error, ERROR_INVALID, "cannot listen on '%s'; an address looks like %s", options->listen,
                    DEFAULT_ADDRESS);
    if (!options->insecure && !address_is_local(options->listen))
        return FAIL(error, ERROR_DENIED,
                    "anyone who can reach %s could run jobs and read tensors; give --insecure if the network "
                    "is trusted",
                    options->listen);
    coordinator->context = zmq_ctx_new();
    if (!coordinator->context)
        return FAIL_ERRNO(error, "cannot start ZeroMQ");
    if (options->worker_listen) {
        memcpy(coordinator->token, options->worker_token, sizeof coordinator->token);
        if (!listener_open(&coordinator->listeners[FOR_WORKERS], coordinator->context, options->worker_listen,
                           error))
            return false;
    }
    return spool_open(&coordinator->store.spool, options->state, error) &&
           wakeup_open(&coordinator->stop, error) &&
           listener_open(&coordinator->listeners[PUBLIC], coordinator->context, options->listen, error);
}

Coordinator *coordinator_start(const CoordinatorOptions *options, Error *error) {
    Coordinator *coordinator = calloc(1, sizeof *coordinator);
    if (!coordinator) {
        error_set(error, ERROR_OUT_OF_MEMORY, "out of host memory");
        return NULL;
    }
    coordinator->scheduler.store = &coordinator->store;
    coordinator->scheduler.membership = &coordinator->membership;
    if (open_all(coordinator, options, error)) {
        if (pthread_create(&coordinator->thread, NULL, coordinator_main, coordinator) == 0)
            return coordinator;
        error_set(error, ERROR_UNAVAILABLE, "cannot start a thread");
    }
    coordinator_destroy(coordinator);
    return NULL;
}

const char *coordinator_address(const Coordinator *coordinator) {
    return coordinator->listeners[PUBLIC].address;
}

const char *coordinator_worker_address(const Coordinator *coordinator) {
    return coordinator->listeners[FOR_WORKERS].address;
}

int coordinator_ready_workers(const Coordinator *coordinator) {
    return atomic_load(&coordinator->ready_workers);
}

void coordinator_stop(Coordinator *coordinator) {
    if (!coordinator)
        return;
    wakeup_ring(&coordinator->stop);
    pthread_join(coordinator->thread, NULL);
    coordinator_destroy(coordinator);
}
