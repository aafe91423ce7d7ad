// What a fuzz target is, and what those that take messages share.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "core/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

typedef struct {
    const uint8_t *bytes;
    size_t size;
} Bytes;

// Takes a frame, which has its length in two bytes before it, from the start of `rest`. False if none is
// left.
bool next_frame(Bytes *rest, Bytes *frame);

// Gives a path from which the bytes can be read once, so that a reader keeps them on the heap, where
// AddressSanitizer sees a read past their end. The caller closes the descriptor; -1 if they are too many.
int open_as_pipe(Bytes bytes, ShortText *path);
