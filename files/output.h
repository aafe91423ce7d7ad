// A file that appears whole or not at all. Errors do not name it.
//
// Where the file system allows, it has no name until the commit, so that even SIGKILL leaves nothing behind.
// Elsewhere it is a hidden file beside its target, which output_close removes.
#pragma once

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#include "core/error.h"

typedef struct {
    int descriptor;
    bool is_in_place; // a device or a pipe, which cannot be replaced
    bool is_seekable;
    int64_t position; // of one that is not seekable
    char target[PATH_MAX];
    char temporary[PATH_MAX]; // its present name; empty if it has none
} Output;

// Whether output_open would write to the path in place.
bool output_is_stream(const char *path);

// The output must be closed, even if this fails.
MUST_CHECK bool output_open(Output *output, const char *path, Error *error);
MUST_CHECK bool output_write(Output *output, int64_t offset, const void *bytes, size_t size, Error *error);
MUST_CHECK bool output_commit(Output *output, Error *error);

// Writes the text as all of the file, and commits it.
MUST_CHECK bool output_commit_text(Output *output, const char *text, Error *error);

void output_close(Output *output);
