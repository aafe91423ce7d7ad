// A bound ROUTER socket, and the peers that are reached through it.
#pragma once

#include "proto/keys.h"
#include "proto/wire.h"

typedef struct {
    void *socket;
    void *monitor;
    char address[256]; // with the port that was picked
    bool *is_open;     // by descriptor
    int descriptors;
} Listener;

typedef struct {
    Listener *listener;
    Route route;
    int connection;
} Peer;

// `key` may be NULL.
MUST_CHECK bool listener_open(Listener *listener, void *context, const char *address, const Key *key,
                              Error *error);

// Safe on a zeroed listener.
void listener_close(Listener *listener);

// The next connection that has closed, or -1. A descriptor is closed before it is reused, so one that is
// taken from here before a peer's first message is handled never names that peer's live connection.
int listener_next_closed(Listener *listener);

// False if the peer's connection closed before its message was read.
bool peer_is_connected(const Peer *peer);

// Never waits; false if the peer is gone, or has left very many messages unread.
bool peer_send(const Peer *peer, const ProtobufCMessage *envelope, zmq_msg_t *payload);
