#include "tests/fuzz/target.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    PIPE_BYTES = 8192 // that any pipe holds
};

bool next_frame(Bytes *rest, Bytes *frame) {
    if (rest->size < 2)
        return false;
    size_t size = rest->bytes[0] | (size_t)rest->bytes[1] << 8;
    *frame = (Bytes){rest->bytes + 2, size < rest->size - 2 ? size : rest->size - 2};
    *rest = (Bytes){frame->bytes + frame->size, rest->size - 2 - frame->size};
    return true;
}

int open_as_pipe(Bytes bytes, ShortText *path) {
    if (bytes.size > PIPE_BYTES)
        return -1;
    int ends[2];
    if (pipe(ends) != 0 || write(ends[1], bytes.bytes, bytes.size) != (ssize_t)bytes.size)
        abort();
    close(ends[1]);
    snprintf(path->chars, sizeof path->chars, "/dev/fd/%d", ends[0]);
    return ends[0];
}
