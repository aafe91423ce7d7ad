// ZeroMQ addresses: tcp://HOST:PORT and ipc://PATH.
#pragma once

#include "core/error.h"
#include "core/text.h"

#define LOOPBACK_HOST "127.0.0.1"

// With the brackets of an IPv6 number. That of an ipc address, or of a faulty one, is loopback.
ShortText address_host(const char *address);

// Whether only this machine can reach it.
bool host_is_local(const char *host);
bool address_is_local(const char *address);

// The number by which the host at that address would know this one. Sends nothing.
MUST_CHECK bool address_find_own_host(const char *address, ShortText *host, Error *error);
