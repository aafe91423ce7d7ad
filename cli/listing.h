// What commands print on standard output: aligned tables for people, and JSON for programs.
#pragma once

#include <jansson.h>
#include <protobuf-c/protobuf-c.h>

#include "core/arena.h"

// Start with only the arena set.
typedef struct {
    Arena *arena;
    LIST(char *) rows;
} Listing;

// Adds a row whose cells are separated by tabs.
void listing_add(Listing *listing, const char *format, ...) PRINTF_LIKE(2);
MUST_CHECK bool listing_print(const Listing *listing, Error *error);

// Every field under its name in the .proto file, with numbers as numbers; NULL if memory runs out.
json_t *json_from_message(const ProtobufCMessage *message);

// Prints the value and releases it. NULL counts as running out of memory.
MUST_CHECK bool json_print_take(json_t *value, Error *error);

// Likewise, on one line.
MUST_CHECK bool json_print_line_take(json_t *value, Error *error);
