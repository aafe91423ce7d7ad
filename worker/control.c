#include "worker/control.h"

#include <errno.h>
#include <string.h>

#include "collectives/mpi_world.h"
#include "core/clock.h"
#include "core/log.h"
#include "proto/wire.h"
#include "proto/worker.pb-c.h"

// How long the executor gets to notice a stop. A kernel cannot be interrupted, and may run for minutes.
static const double stop_grace_seconds = 2;

void *worker_socket(void *context, char role, uint64_t key, Error *error) {
    void *socket = wire_socket(context, ZMQ_DEALER, error);
    if (!socket)
        return NULL;
    char route[sizeof WORKER_ROUTE_PREFIX + sizeof key] = WORKER_ROUTE_PREFIX;
    route[strlen(WORKER_ROUTE_PREFIX)] = role;
    memcpy(route + sizeof WORKER_ROUTE_PREFIX, &key, sizeof key);
    zmq_setsockopt(socket, ZMQ_ROUTING_ID, route, sizeof route);
    wire_set_option(socket, ZMQ_SNDHWM, QUEUED_MESSAGES);
    return socket;
}

bool worker_socket_connect(void *socket, const char *address, Error *error) {
    return zmq_connect(socket, address) == 0 ||
           FAIL(error, ERROR_INVALID, "cannot connect to '%s' (%s); an address looks like %s", address,
                zmq_strerror(errno), DEFAULT_ADDRESS);
}

static void send_heartbeat(Control *control) {
    Plait__Heartbeat heartbeat = PLAIT__HEARTBEAT__INIT;
    heartbeat.memory_free = (uint64_t)atomic_load(&control->memory_free);
    Plait__FromWorker message = PLAIT__FROM_WORKER__INIT;
    message.version = PROTOCOL_VERSION;
    message.body_case = PLAIT__FROM_WORKER__BODY_HEARTBEAT;
    message.heartbeat = &heartbeat;
    wire_send(control->socket, NULL, &message.base, NULL);
}

// False, with the reason set, if the message ends the worker.
static bool handle(Control *control, Parcel *parcel) {
    const Plait__ToWorker *message = parcel_unpack(parcel, &plait__to_worker__descriptor, &control->reason);
    if (control->reason.code != ERROR_NONE)
        return FAIL_IN(&control->reason, "from %s", control->address);
    if (message->body_case == PLAIT__TO_WORKER__BODY_CANCEL)
        atomic_store(&control->cancelled_job, message->cancel);
    if (message->body_case != PLAIT__TO_WORKER__BODY_STOP)
        return true;
    if (message->stop->code != PLAIT__ERROR__CODE__CODE_UNSPECIFIED)
        error_set_remote(&control->reason, (int)message->stop->code, message->stop->message);
    return false;
}

// Returns when the worker must stop, with the reason set, or when it has finished.
static void watch(Control *control) {
    bool has_answered = false;
    double silence = 0;
    double next_beat = 0;
    for (;;) {
        if (clock_seconds() >= next_beat) {
            // Silence is counted in beats, so that a pause of this process is not blamed on the coordinator.
            send_heartbeat(control);
            next_beat = clock_seconds() + heartbeat_seconds;
            silence += heartbeat_seconds;
        }
        zmq_pollitem_t items[] = {{control->socket, 0, ZMQ_POLLIN, 0},
                                  {control->monitor, 0, ZMQ_POLLIN, 0},
                                  {NULL, control->finished.read_end, ZMQ_POLLIN, 0}};
        zmq_poll(items, 3, (long)(heartbeat_seconds * 1000));
        if (items[2].revents)
            return;
        int event = 0;
        int descriptor = 0;
        bool disconnected = wire_next_event(control->monitor, &event, &descriptor);
        for (Parcel parcel; parcel_receive(control->socket, false, &parcel);) {
            bool goes_on = handle(control, &parcel);
            parcel_release(&parcel);
            if (!goes_on)
                return;
            has_answered = true;
            silence = 0;
        }
        if (has_answered ? disconnected || silence > 4 * silence_limit_seconds
                         : silence > control->patience) {
            error_set(&control->reason, ERROR_UNAVAILABLE,
                      has_answered ? "the coordinator at %s is gone" : "no coordinator answers at %s",
                      control->address);
            return;
        }
    }
}

static void *control_main(void *argument) {
    Control *control = argument;
    watch(control);
    atomic_store(&control->stopping, true);
    wakeup_ring(&control->stopped);
    if (wakeup_wait(&control->finished, stop_grace_seconds))
        return NULL;
    if (control->reason.code != ERROR_NONE)
        log_line(LOG_ERROR, "%s", control->reason.message);
    world_abort(1);
}

static void close_control(Control *control) {
    wire_close(control->socket, control->monitor);
    wakeup_close(&control->stopped);
    wakeup_close(&control->finished);
}

bool control_start(Control *control, void *context, uint64_t key, Error *error) {
    control->socket = worker_socket(context, 'c', key, error);
    if (control->socket)
        control->monitor = wire_monitor(context, control->socket, ZMQ_EVENT_DISCONNECTED, error);
    if (control->monitor && worker_socket_connect(control->socket, control->address, error) &&
        wakeup_open(&control->stopped, error) && wakeup_open(&control->finished, error)) {
        if (pthread_create(&control->thread, NULL, control_main, control) == 0)
            return true;
        error_set(error, ERROR_UNAVAILABLE, "cannot start a thread");
    }
    close_control(control);
    return false;
}

void control_finish(Control *control) {
    wakeup_ring(&control->finished);
    pthread_join(control->thread, NULL);
    close_control(control);
}
