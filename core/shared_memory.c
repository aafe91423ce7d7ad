#include "core/shared_memory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

void shared_memory_close(SharedMemory *memory) {
    if (memory->bytes)
        munmap(memory->bytes, (size_t)memory->size);
    if (memory->is_own)
        close(memory->descriptor);
    *memory = (SharedMemory){0};
}

#ifdef __linux__

enum {
    LINK_SIZE = 96
};

static bool map(SharedMemory *memory, int file, int64_t size, Error *error) {
    void *bytes = mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (bytes == MAP_FAILED)
        return FAIL_ERRNO(error, "cannot map shared memory");
    memory->bytes = bytes;
    memory->size = size;
    return true;
}

bool shared_memory_create(SharedMemory *memory, int64_t size, Error *error) {
    *memory = (SharedMemory){.pid = getpid()};
    uint64_t random[2];
    if (getentropy(random, sizeof random) != 0)
        return FAIL_ERRNO(error, "cannot get random bytes");
    snprintf(memory->name, sizeof memory->name, "plait-%016" PRIx64 "%016" PRIx64, random[0], random[1]);
    memory->descriptor = memfd_create(memory->name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    memory->is_own = memory->descriptor >= 0;
    // If one process could shorten it, the others would get SIGBUS.
    if (!memory->is_own || ftruncate(memory->descriptor, size) != 0 ||
        fcntl(memory->descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        error_set_errno(error, "cannot make shared memory");
    else if (map(memory, memory->descriptor, size, error))
        return true;
    shared_memory_close(memory);
    return false;
}

static bool leads_to(const char *path, const char *name) {
    char expected[LINK_SIZE];
    char target[LINK_SIZE] = "";
    snprintf(expected, sizeof expected, "/memfd:%s (deleted)", name);
    return readlink(path, target, sizeof target - 1) > 0 && strcmp(target, expected) == 0;
}

// In another container, that process and descriptor could be anything. So the name is checked before the
// opening, which could have effects, and again after it. Gives -1 if it is not that memory.
static int open_checked(int64_t pid, int descriptor, const char *name) {
    char path[LINK_SIZE];
    snprintf(path, sizeof path, "/proc/%" PRId64 "/fd/%d", pid, descriptor);
    int file = leads_to(path, name) ? open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK) : -1;
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    if (file < 0 || leads_to(path, name))
        return file;
    close(file);
    return -1;
}

bool shared_memory_open(SharedMemory *memory, int64_t pid, int descriptor, const char *name, Error *error) {
    if (memory->bytes && strcmp(memory->name, name) == 0)
        return true;
    shared_memory_close(memory);
    bool is_plausible = strncmp(name, "plait-", 6) == 0 && strlen(name) < sizeof memory->name;
    int file = is_plausible ? open_checked(pid, descriptor, name) : -1;
    if (file < 0)
        return FAIL(error, ERROR_UNSUPPORTED, "cannot open the shared memory of process %" PRId64, pid);
    *memory = (SharedMemory){.pid = pid, .descriptor = descriptor};
    snprintf(memory->name, sizeof memory->name, "%s", name);
    struct stat status;
    bool is_mapped = fstat(file, &status) == 0 ? map(memory, file, status.st_size, error)
                                               : FAIL_ERRNO(error, "cannot open shared memory");
    close(file);
    return is_mapped;
}

void shared_memory_empty(const SharedMemory *memory) {
    madvise(memory->bytes, (size_t)memory->size, MADV_REMOVE);
}

#else

bool shared_memory_create(SharedMemory *memory, int64_t size, Error *error) {
    (void)size;
    *memory = (SharedMemory){0};
    return FAIL(error, ERROR_UNSUPPORTED, "shared memory needs Linux");
}

bool shared_memory_open(SharedMemory *memory, int64_t pid, int descriptor, const char *name, Error *error) {
    (void)pid;
    (void)descriptor;
    (void)name;
    return shared_memory_create(memory, 0, error);
}

void shared_memory_empty(const SharedMemory *memory) {
    (void)memory;
}

#endif
