#include "proto/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define TCP "tcp://"

static bool is_tcp(const char *address) {
    return strncmp(address, TCP, strlen(TCP)) == 0 && strchr(address + strlen(TCP), ':');
}

ShortText address_host(const char *address) {
    ShortText host = {LOOPBACK_HOST};
    if (is_tcp(address)) {
        const char *start = address + strlen(TCP);
        snprintf(host.chars, sizeof host.chars, "%.*s", (int)(strrchr(start, ':') - start), start);
    }
    return host;
}

bool host_is_local(const char *host) {
    struct in_addr number;
    if (inet_pton(AF_INET, host, &number) == 1)
        return ntohl(number.s_addr) >> 24 == 127;
    return strcmp(host, "localhost") == 0 || strcmp(host, "lo") == 0 || strcmp(host, "[::1]") == 0;
}

bool address_is_local(const char *address) {
    return strncmp(address, "ipc://", 6) == 0 ||
           (is_tcp(address) && host_is_local(address_host(address).chars));
}

// Connecting a datagram socket only picks a route.
static bool name_route_source(const struct addrinfo *target, char *number, socklen_t size) {
    int descriptor = socket(target->ai_family, SOCK_DGRAM, 0);
    if (descriptor < 0)
        return false;
    struct sockaddr_storage own;
    socklen_t own_size = sizeof own;
    bool is_named =
        connect(descriptor, target->ai_addr, target->ai_addrlen) == 0 &&
        getsockname(descriptor, (struct sockaddr *)&own, &own_size) == 0 &&
        getnameinfo((struct sockaddr *)&own, own_size, number, size, NULL, 0, NI_NUMERICHOST) == 0;
    close(descriptor);
    return is_named;
}

bool address_find_own_host(const char *address, ShortText *host, Error *error) {
    ShortText other = address_host(address);
    bool is_ipv6 = other.chars[0] == '[';
    other.chars[strcspn(other.chars, "]")] = '\0';
    struct addrinfo wanted = {.ai_family = is_ipv6 ? AF_INET6 : AF_INET, .ai_socktype = SOCK_DGRAM};
    struct addrinfo *found = NULL;
    int fault = getaddrinfo(other.chars + is_ipv6, "1", &wanted, &found);
    if (fault != 0)
        return FAIL(error, ERROR_UNAVAILABLE, "cannot resolve %s: %s", address, gai_strerror(fault));
    char number[INET6_ADDRSTRLEN + 32];
    bool is_named = name_route_source(found, number, sizeof number) ||
                    FAIL_ERRNO(error, "cannot find this host's route to %s", address);
    freeaddrinfo(found);
    if (is_named)
        snprintf(host->chars, sizeof host->chars, is_ipv6 ? "[%s]" : "%s", number);
    return is_named;
}
