// The bytes of a file, read-only.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "core/error.h"

typedef struct {
    uint8_t *bytes;
    size_t size;
    bool is_mapped; // else it came from a pipe, and is on the heap
} Mapping;

// The error does not name the file.
MUST_CHECK bool mapping_open(Mapping *mapping, const char *path, Error *error);

// The same for a file that is open, and stays so.
MUST_CHECK bool mapping_open_descriptor(Mapping *mapping, int descriptor, Error *error);

// Takes a range out of this process's resident memory. It can still be read.
void mapping_forget(const Mapping *mapping, const void *start, size_t size);

// Safe on a zeroed Mapping.
void mapping_close(Mapping *mapping);
