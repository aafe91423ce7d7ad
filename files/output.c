#include "files/output.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    NEW_FILE_MODE = 0666, // less the umask
    NAME_ATTEMPTS = 1000,
    LINK_SIZE = 32,
};

bool output_is_stream(const char *path) {
    struct stat status;
    return strcmp(path, "/dev/stdout") == 0 || strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0 ||
           (stat(path, &status) == 0 && !S_ISREG(status.st_mode));
}

// With the final slash; 0 for the working directory.
static int folder_size(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

static void descriptor_link(int descriptor, char link[LINK_SIZE]) {
    snprintf(link, LINK_SIZE, "/proc/self/fd/%d", descriptor);
}

// -1 if the system cannot make a file without a name, or could not name it later.
static int open_nameless(const char *target) {
#ifdef O_TMPFILE
    char folder[PATH_MAX + 1];
    snprintf(folder, sizeof folder, "%.*s.", folder_size(target), target);
    int descriptor = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, NEW_FILE_MODE);
    char link[LINK_SIZE];
    descriptor_link(descriptor, link);
    if (descriptor < 0 || access(link, F_OK) == 0)
        return descriptor;
    close(descriptor);
#else
    (void)target;
#endif
    return -1;
}

// Creates the file, or links the nameless one, under a name that nothing has.
static bool take_temporary_name(Output *output, Error *error) {
    char link[LINK_SIZE];
    descriptor_link(output->descriptor, link);
    for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
        snprintf(output->temporary, sizeof output->temporary, "%.*s.plait-%ld-%d.tmp",
                 folder_size(output->target), output->target, (long)getpid(), attempt);
        if (output->descriptor < 0) {
            output->descriptor =
                open(output->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, NEW_FILE_MODE);
            if (output->descriptor >= 0)
                return true;
        } else if (linkat(AT_FDCWD, link, AT_FDCWD, output->temporary, AT_SYMLINK_FOLLOW) == 0) {
            return true;
        }
        if (errno != EEXIST)
            break;
    }
    output->temporary[0] = '\0';
    return FAIL_ERRNO(error, "cannot write it");
}

bool output_open(Output *output, const char *path, Error *error) {
    *output = (Output){.descriptor = -1, .is_in_place = output_is_stream(path)};
    if (output->is_in_place) {
        output->descriptor = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
        if (output->descriptor < 0)
            return FAIL_ERRNO(error, "cannot write it");
        output->is_seekable = lseek(output->descriptor, 0, SEEK_CUR) >= 0;
        return true;
    }
    // A file that is replaced keeps its permissions, and the symbolic links that lead to it.
    struct stat older;
    bool replaces = stat(path, &older) == 0;
    if (replaces ? access(path, W_OK) != 0 || !realpath(path, output->target) : errno != ENOENT)
        return FAIL_ERRNO(error, "cannot write it");
    if (!replaces)
        snprintf(output->target, sizeof output->target, "%s", path);
    output->is_seekable = true;
    output->descriptor = open_nameless(output->target);
    if (output->descriptor < 0 && !take_temporary_name(output, error))
        return false;
    if (replaces)
        fchmod(output->descriptor, older.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO));
    return true;
}

bool output_write(Output *output, int64_t offset, const void *bytes, size_t size, Error *error) {
    if (!output->is_seekable && offset != output->position)
        return FAIL(error, ERROR_UNSUPPORTED, "this format cannot be written to a pipe");
    for (size_t done = 0; done < size;) {
        const char *rest = (const char *)bytes + done;
        ssize_t count = output->is_seekable
                            ? pwrite(output->descriptor, rest, size - done, (off_t)offset + (off_t)done)
                            : write(output->descriptor, rest, size - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return FAIL_ERRNO(error, "cannot write it");
    }
    output->position += (int64_t)size;
    return true;
}

static bool close_and_rename(Output *output, Error *error) {
    if (!output->is_in_place && !*output->temporary && !take_temporary_name(output, error))
        return false;
    // A network file system may report a full disk only now.
    int closed = close(output->descriptor);
    output->descriptor = -1;
    if (closed != 0 || (!output->is_in_place && rename(output->temporary, output->target) != 0))
        return FAIL_ERRNO(error, "cannot write it");
    output->temporary[0] = '\0';
    return true;
}

bool output_commit(Output *output, Error *error) {
    // Signals wait while the file has its temporary name.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    bool is_committed = close_and_rename(output, error);
    output_close(output);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return is_committed;
}

bool output_commit_text(Output *output, const char *text, Error *error) {
    return output_write(output, 0, text, strlen(text), error) && output_commit(output, error);
}

void output_close(Output *output) {
    if (output->descriptor >= 0)
        close(output->descriptor);
    if (*output->temporary)
        unlink(output->temporary);
    output->descriptor = -1;
    output->temporary[0] = '\0';
}
