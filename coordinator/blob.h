// Blobs hold tensor bytes in the coordinator. Small ones share a fixed budget of heap; the rest are spool
// files, mapped and already unlinked, so that payloads of any size pass through and nothing is left after a
// crash. Those that last only for one job may lie in shared memory.
#pragma once

#include <stdint.h>

#include "coordinator/area.h"

typedef struct {
    char *folder;
    const char *role; // what messages call the folder
    int64_t heap_bytes;
    Areas areas;
} Spool;

typedef struct {
    Spool *spool;
    int references;
    char *bytes;
    int64_t size;
    bool is_mapped;
    int file;   // open only while a mapped blob is being filled; else -1
    Area *area; // if it lies in one
} Blob;

// `folder` may be NULL for the temporary folder.
MUST_CHECK bool spool_open(Spool *spool, const char *folder, Error *error);
void spool_close(Spool *spool);

// With one reference, a positive size and undefined contents. Its disk space is reserved.
MUST_CHECK Blob *blob_create(Spool *spool, int64_t size, Error *error);

// The same in the current area, for bytes that no resident will ever hold. NULL if there is no room.
MUST_CHECK Blob *blob_create_in_area(Spool *spool, int64_t size);

// Maps all of an open file, which must not be empty, for reading. The descriptor stays the caller's.
MUST_CHECK Blob *blob_map(Spool *spool, int file, int64_t size, Error *error);

// Quicker than writing through `bytes`, which faults on every page.
void blob_write(Blob *blob, int64_t offset, const void *bytes, int64_t size);

// Says that the bulk of it is written, which frees a descriptor.
void blob_seal(Blob *blob);

Blob *blob_share(Blob *blob);
void blob_release(Blob *blob);
