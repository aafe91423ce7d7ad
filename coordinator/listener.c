#include "coordinator/listener.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Chunks are bounded by credits, so this counts only small replies that a peer does not read.
enum {
    UNREAD_REPLY_LIMIT = 100000,
    CONNECTION_BACKLOG = 1024,
    LAST_WORDS_MILLISECONDS = 500
};

// After this, a client whose host has vanished is gone.
static const double unreachable_seconds = 30;

bool listener_open(Listener *listener, void *context, const char *address, const Key *key, Error *error) {
    *listener = (Listener){wire_socket(context, ZMQ_ROUTER, error)};
    if (!listener->socket || !key_apply(key, listener->socket, error))
        return false;
    wire_set_option(listener->socket, ZMQ_ROUTER_MANDATORY, 1);
    wire_set_option(listener->socket, ZMQ_SNDHWM, UNREAD_REPLY_LIMIT);
    wire_set_option(listener->socket, ZMQ_RCVHWM, QUEUED_MESSAGES);
    wire_set_option(listener->socket, ZMQ_BACKLOG, CONNECTION_BACKLOG);
    wire_set_keepalive(listener->socket, unreachable_seconds);
    wire_set_option(listener->socket, ZMQ_LINGER, LAST_WORDS_MILLISECONDS);
    wire_set_option(listener->socket, ZMQ_IPV6, strchr(address, '[') != NULL);
    listener->monitor =
        wire_monitor(context, listener->socket, ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED, error);
    if (!listener->monitor)
        return false;
    // ZeroMQ binds only to numbers and interfaces.
    char numeric[sizeof listener->address];
    static const char named[] = "tcp://localhost:";
    bool is_named = strncmp(address, named, strlen(named)) == 0;
    snprintf(numeric, sizeof numeric, "%s%s", is_named ? "tcp://127.0.0.1:" : "",
             address + (is_named ? strlen(named) : 0));
    if (zmq_bind(listener->socket, numeric) != 0)
        return FAIL(error, errno == EADDRINUSE ? ERROR_UNAVAILABLE : ERROR_INVALID, "cannot listen on %s: %s",
                    address, zmq_strerror(errno));
    size_t size = sizeof listener->address;
    zmq_getsockopt(listener->socket, ZMQ_LAST_ENDPOINT, listener->address, &size);
    return true;
}

void listener_close(Listener *listener) {
    wire_close(listener->socket, listener->monitor);
    free(listener->is_open);
    *listener = (Listener){0};
}

static void note_state(Listener *listener, int descriptor, bool is_open) {
    if (descriptor >= listener->descriptors) {
        int count = 2 * descriptor + 1;
        bool *states = realloc(listener->is_open, (size_t)count);
        if (!states)
            return;
        memset(states + listener->descriptors, true, (size_t)(count - listener->descriptors));
        listener->is_open = states;
        listener->descriptors = count;
    }
    listener->is_open[descriptor] = is_open;
}

int listener_next_closed(Listener *listener) {
    int event = 0;
    int descriptor = 0;
    while (wire_next_event(listener->monitor, &event, &descriptor)) {
        if (descriptor < 0)
            continue;
        note_state(listener, descriptor, event == ZMQ_EVENT_ACCEPTED);
        if (event == ZMQ_EVENT_DISCONNECTED)
            return descriptor;
    }
    return -1;
}

bool peer_is_connected(const Peer *peer) {
    const Listener *listener = peer->listener;
    return peer->connection < 0 || peer->connection >= listener->descriptors ||
           listener->is_open[peer->connection];
}

bool peer_send(const Peer *peer, const ProtobufCMessage *envelope, zmq_msg_t *payload) {
    return wire_send(peer->listener->socket, &peer->route, envelope, payload);
}
