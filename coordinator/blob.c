#include "coordinator/blob.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "core/text.h"

static const int64_t heap_budget = 32 << 20;
static const int64_t largest_on_heap = 16 << 20;
// A file for each of these would exhaust the process's mappings long before they exhaust its memory.
static const int64_t always_on_heap = 16 << 10;

static int open_spool_file(const Spool *spool) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/plait-spool-XXXXXX", spool->folder);
    int file = mkostemp(path, O_CLOEXEC);
    if (file >= 0)
        unlink(path);
    return file;
}

bool spool_open(Spool *spool, const char *folder, Error *error) {
    if (folder && mkdir(folder, 0700) != 0 && errno != EEXIST)
        return FAIL_ERRNO(error, "cannot make the state folder %s", folder);
    const char *temporary = getenv("TMPDIR");
    const char *role = folder ? "state folder" : "temporary folder (TMPDIR)";
    if (!folder)
        folder = temporary && *temporary ? temporary : "/tmp";
    *spool = (Spool){strdup(folder), role};
    if (!spool->folder)
        return FAIL_NO_MEMORY(error);
    int file = open_spool_file(spool);
    if (file < 0)
        return FAIL_ERRNO(error, "cannot write in the %s %s", role, folder);
    close(file);
    return areas_open(&spool->areas, error);
}

void spool_close(Spool *spool) {
    areas_close(&spool->areas);
    free(spool->folder);
    spool->folder = NULL;
}

// Makes an empty file that long, with its blocks allocated. Returns 0 or an errno.
static int reserve(int file, int64_t size) {
#ifdef __APPLE__
    fstore_t room = {.fst_flags = F_ALLOCATEALL, .fst_posmode = F_PEOFPOSMODE, .fst_length = size};
    return fcntl(file, F_PREALLOCATE, &room) != -1 && ftruncate(file, size) == 0 ? 0 : errno;
#else
    return posix_fallocate(file, 0, size);
#endif
}

static bool map_file(Blob *blob, Error *error) {
    const char *folder = blob->spool->folder;
    // Reserving more than there is would fill the disk for a moment before it fails.
    struct statvfs disk;
    if (statvfs(folder, &disk) == 0 && (uint64_t)blob->size / disk.f_frsize > disk.f_bavail)
        return FAIL(error, ERROR_OUT_OF_MEMORY, "a tensor of %s does not fit in the %s %s, which has %s free",
                    bytes_text(blob->size).chars, blob->spool->role, folder,
                    bytes_text((int64_t)(disk.f_bavail * disk.f_frsize)).chars);
    blob->file = open_spool_file(blob->spool);
    if (blob->file < 0)
        return FAIL_ERRNO(error, "cannot make a spool file in %s", folder);
    // A store to a mapped page for which the disk has no room would be a SIGBUS.
    int status = reserve(blob->file, blob->size);
    void *bytes = status ? MAP_FAILED
                         : mmap(NULL, (size_t)blob->size, PROT_READ | PROT_WRITE, MAP_SHARED, blob->file, 0);
    if (bytes == MAP_FAILED)
        return FAIL(error, ERROR_OUT_OF_MEMORY, "cannot spool %s in %s: %s", bytes_text(blob->size).chars,
                    folder, strerror(status ? status : errno));
    blob->bytes = bytes;
    blob->is_mapped = true;
    return true;
}

Blob *blob_create(Spool *spool, int64_t size, Error *error) {
    Blob *blob = malloc(sizeof *blob);
    if (!blob) {
        error_set(error, ERROR_OUT_OF_MEMORY, "out of host memory");
        return NULL;
    }
    *blob = (Blob){spool, .references = 1, .size = size, .file = -1};
    if (size <= always_on_heap || (size <= largest_on_heap && spool->heap_bytes + size <= heap_budget))
        blob->bytes = malloc((size_t)size);
    if (blob->bytes) {
        spool->heap_bytes += size;
    } else if (!map_file(blob, error)) {
        blob_seal(blob);
        free(blob);
        return NULL;
    }
    return blob;
}

Blob *blob_create_in_area(Spool *spool, int64_t size) {
    Area *area = areas_current(&spool->areas);
    Blob *blob = area ? malloc(sizeof *blob) : NULL;
    char *bytes = blob ? area_take(area, size) : NULL;
    if (!bytes) {
        free(blob);
        return NULL;
    }
    *blob = (Blob){spool, .references = 1, bytes, size, .file = -1, .area = area};
    return blob;
}

Blob *blob_map(Spool *spool, int file, int64_t size, Error *error) {
    Blob *blob = malloc(sizeof *blob);
    void *bytes = blob ? mmap(NULL, (size_t)size, PROT_READ, MAP_SHARED, file, 0) : MAP_FAILED;
    if (bytes == MAP_FAILED) {
        error_set_errno(error, "cannot map %s", bytes_text(size).chars);
        free(blob);
        return NULL;
    }
    *blob = (Blob){spool, .references = 1, bytes, size, .is_mapped = true, .file = -1};
    return blob;
}

void blob_write(Blob *blob, int64_t offset, const void *bytes, int64_t size) {
    if (blob->file < 0 || pwrite(blob->file, bytes, (size_t)size, offset) != size)
        memcpy(blob->bytes + offset, bytes, (size_t)size);
}

void blob_seal(Blob *blob) {
    if (blob->file >= 0)
        close(blob->file);
    blob->file = -1;
}

Blob *blob_share(Blob *blob) {
    blob->references++;
    return blob;
}

void blob_release(Blob *blob) {
    if (--blob->references > 0)
        return;
    blob_seal(blob);
    if (blob->area) {
        area_give_back(blob->area, blob->bytes);
    } else if (blob->is_mapped) {
        munmap(blob->bytes, (size_t)blob->size);
    } else {
        blob->spool->heap_bytes -= blob->size;
        free(blob->bytes);
    }
    free(blob);
}
