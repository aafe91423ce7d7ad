#include "collectives/mesh_port.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/wire.h"

// Only handshakes and credits arrive here.
static const int64_t largest_frame = 4096;

static bool listen_on(MeshPort *port, const char *host, int number, Error *error) {
    zmq_setsockopt(port->socket, ZMQ_MAXMSGSIZE, &largest_frame, sizeof largest_frame);
    wire_set_option(port->socket, ZMQ_ROUTER_MANDATORY, 1);
    wire_set_option(port->socket, ZMQ_SNDHWM, 0); // credits bound what is queued
    wire_set_option(port->socket, ZMQ_BACKLOG, 1024);
    wire_set_option(port->socket, ZMQ_IPV6, *host == '[');
    wire_set_keepalive(port->socket, 60);
    char address[300];
    snprintf(address, sizeof address, "tcp://%s:%d", host, number);
    if (zmq_bind(port->socket, address) != 0)
        return FAIL(error, ERROR_UNAVAILABLE, "cannot listen for other workers on %s: %s", address,
                    zmq_strerror(errno));
    size_t size = sizeof address;
    zmq_getsockopt(port->socket, ZMQ_LAST_ENDPOINT, address, &size);
    port->number = (int)strtol(strrchr(address, ':') + 1, NULL, 10);
    return true;
}

bool mesh_port_open(MeshPort *port, void *context, const char *host, int number, bool is_encrypted,
                    Error *error) {
    *port = (MeshPort){context, wire_socket(context, ZMQ_ROUTER, error)};
    if (port->socket &&
        (!is_encrypted || (key_generate(&port->key, error) && key_apply(&port->key, port->socket, error))) &&
        listen_on(port, host, number, error))
        return true;
    mesh_port_close(port);
    return false;
}

void mesh_port_close(MeshPort *port) {
    wire_close(port->socket, NULL);
    *port = (MeshPort){0};
}
