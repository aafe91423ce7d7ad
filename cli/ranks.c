#include "cli/ranks.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/arena.h"
#include "core/clock.h"
#include "core/log.h"
#include "core/module.h"
#include "core/numbers.h"

extern char **environ; // NOLINT(readability-redundant-declaration): macOS has no header for it

// Other users can read a command line, but not the environment.
#define TOKEN_VARIABLE "PLAIT_WORKER_TOKEN"

static const double mpirun_exit_seconds = 3;

// As variables, these yield to the user's own, and versions of Open MPI that lack one ignore it.
static const char *const mpi_settings[] = {
    "OMPI_MCA_pml=ob1",                        // probing the others takes 0.2 s
    "OMPI_MCA_btl=self,vader",                 // shared memory, so that no rank listens on a network
    "OMPI_MCA_oob_tcp_if_include=127.0.0.0/8", // works on a machine without a network too
    "OMPI_MCA_plm=isolated",                   // needs no ssh
    "OMPI_MCA_ras=^slurm,gridengine,tm,lsf",   // stays on this machine inside a batch allocation
    "OMPI_MCA_mpi_yield_when_idle=1",          // else spinning ranks starve each other of shared cores
    "OMPI_MCA_odls_base_sigkill_timeout=0",    // else ending a broken world takes 2 s
};

typedef struct {
    Arena arena;
    LIST(char *) words;
    LIST(char *) variables;
} Launch;

static char *PRINTF_LIKE(2) format(Launch *launch, const char *pattern, ...) {
    char text[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, pattern);
    vsnprintf(text, sizeof text, pattern, arguments);
    va_end(arguments);
    return arena_copy_text(&launch->arena, text);
}

static void add_word(Launch *launch, const char *word) {
    LIST_APPEND(&launch->arena, &launch->words, (char *)word);
}

// Of two with one name, the first holds.
static void add_variable(Launch *launch, const char *variable) {
    for (int i = 0; variable && i < launch->variables.count; i++) {
        const char *earlier = launch->variables.items[i];
        if (earlier && strncmp(earlier, variable, strcspn(variable, "=") + 1) == 0)
            return;
    }
    LIST_APPEND(&launch->arena, &launch->variables, (char *)variable);
}

static void add_mpirun(Launch *launch, const Ranks *ranks) {
    add_word(launch, "mpirun");
    // Else a page about mpirun follows a worker's one line. Open MPI 5 refuses the option --quiet.
    if (!log_shows(LOG_DEBUG))
        add_variable(launch, "OMPI_MCA_orte_execute_quiet=1");
    static const char *const words[] = {"--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        add_word(launch, words[i]);
    add_word(launch, format(launch, "%d", ranks->count));
    for (size_t i = 0; i < COUNT_OF(mpi_settings); i++)
        add_variable(launch, mpi_settings[i]);
    add_variable(launch, format(launch, "OMPI_MCA_orte_top_session_dir=%s", ranks->folder));
    add_variable(launch, format(launch, "OMPI_MCA_btl_vader_backing_directory=%s", ranks->folder));
}

static void compose(Launch *launch, const Ranks *ranks) {
    const WorkerOptions *options = &ranks->setup->options;
    char token[2 * WORKER_TOKEN_BYTES + 1];
    for (size_t i = 0; i < WORKER_TOKEN_BYTES; i++)
        snprintf(token + 2 * i, 3, "%02x", options->token[i]);
    add_variable(launch, format(launch, TOKEN_VARIABLE "=%s", token));
    add_variable(launch, format(launch, "PLAIT_LOG=%s", log_level_name()));
    add_variable(launch, format(launch, "PLAIT_LOG_FORMAT=%s", log_format_name()));
    add_variable(launch, "PLAIT_HTTP="); // that port is this process's
    for (char **variable = environ; *variable; variable++)
        add_variable(launch, *variable);
    if (ranks->count > 1)
        add_mpirun(launch, ranks);
    add_word(launch, ranks->executable);
    add_word(launch, "worker");
    add_word(launch, format(launch, "--connect=%s", options->address));
    add_word(launch, format(launch, "--device=%s", options->device));
    add_word(launch, format(launch, "--owner=%d", (int)getpid()));
    if (options->threads > 0)
        add_word(launch, format(launch, "--threads=%d", options->threads));
    if (options->memory > 0)
        add_word(launch, format(launch, "--memory=%lld", (long long)options->memory));
    if (*ranks->setup->speeds)
        add_word(launch, format(launch, "--speed=%s", ranks->setup->speeds));
    if (options->data_dir)
        add_word(launch, format(launch, "--data-dir=%s", options->data_dir));
    add_word(launch, NULL);
    add_variable(launch, NULL);
}

// In a process group of its own, the child is spared a terminal's Ctrl-C, so that this process decides the
// order of the ending. Standard output is this process's alone.
static int spawn(const Launch *launch, pid_t *child) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    int failure = posix_spawnp(child, launch->words.items[0], &actions, &attributes, launch->words.items,
                               launch->variables.items);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

// Open MPI 4 removes the folder even if this process is killed, and this process removes it otherwise. Open
// MPI 5 would not even make it. It also keeps launches from racing each other for Open MPI's common folder.
static bool make_folder(Ranks *ranks, Error *error) {
    const char *temporary = getenv("TMPDIR");
    if (!temporary || !*temporary)
        temporary = "/tmp";
    uint64_t unique = 0;
    if (getentropy(&unique, sizeof unique) != 0)
        return FAIL_ERRNO(error, "cannot get random bytes");
    snprintf(ranks->folder, sizeof ranks->folder, "%s/plait-%d-%llx",
             access("/dev/shm", W_OK) == 0 ? "/dev/shm" : temporary, (int)getpid(),
             (unsigned long long)unique);
    return mkdir(ranks->folder, S_IRWXU) == 0 || FAIL_ERRNO(error, "cannot make %s", ranks->folder);
}

bool ranks_start(Ranks *ranks, Error *error) {
    // The path is found once: after an upgrade, the system no longer has one for this process.
    if (!*ranks->executable && !executable_path(ranks->executable, sizeof ranks->executable, error))
        return false;
    if (ranks->count > 1 && !make_folder(ranks, error))
        return false;
    signal(SIGCHLD, SIG_DFL); // if it was ignored, the child's status would be lost
    Launch launch = {0};
    compose(&launch, ranks);
    int failure = launch.arena.failed ? ENOMEM : spawn(&launch, &ranks->child);
    arena_release(&launch.arena);
    if (failure == 0)
        return true;
    ranks->child = 0;
    if (ranks->count > 1)
        rmdir(ranks->folder);
    if (failure == ENOENT && ranks->count > 1)
        return FAIL(error, ERROR_NOT_FOUND, "%d workers need Open MPI's mpirun, which is not on PATH",
                    ranks->count);
    errno = failure;
    return FAIL_ERRNO(error, "cannot start %s", ranks->count > 1 ? "mpirun" : ranks->executable);
}

bool ranks_have_ended(Ranks *ranks, Error *how) {
    if (ranks->child == 0) // an earlier call has said how
        return true;
    int status = 0;
    if (waitpid(ranks->child, &status, WNOHANG) == 0)
        return false;
    ranks->child = 0;
    const char *who = ranks->count > 1 ? "mpirun" : "the worker";
    if (WIFSIGNALED(status))
        error_set(how, ERROR_UNAVAILABLE, "%s was ended by signal %d", who, WTERMSIG(status));
    else
        error_set(how, ERROR_UNAVAILABLE, "%s exited with status %d%s", who, WEXITSTATUS(status),
                  ranks->count > 1 ? " (PLAIT_LOG=debug shows its own messages)" : "");
    return true;
}

static bool end_within(Ranks *ranks, double seconds) {
    double deadline = clock_seconds() + seconds;
    Error ignored;
    while (!ranks_have_ended(ranks, &ignored)) {
        if (clock_seconds() >= deadline)
            return false;
        clock_sleep(0.002);
    }
    return true;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *position) {
    (void)status;
    (void)kind;
    (void)position;
    remove(path);
    return 0;
}

void ranks_end(Ranks *ranks, double grace_seconds) {
    if (!end_within(ranks, grace_seconds) && ranks->count > 1) {
        // Only mpirun knows the ranks, so it gets the chance to end them.
        kill(ranks->child, SIGTERM);
        kill(ranks->child, SIGCONT);
        end_within(ranks, mpirun_exit_seconds);
    }
    if (ranks->child != 0) {
        kill(ranks->child, SIGKILL);
        waitpid(ranks->child, NULL, 0);
        ranks->child = 0;
    }
    if (*ranks->folder)
        nftw(ranks->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    *ranks->folder = '\0';
}

bool ranks_inherited_token(uint8_t token[WORKER_TOKEN_BYTES]) {
    const char *digits = getenv(TOKEN_VARIABLE);
    if (!digits || strlen(digits) != 2 * (size_t)WORKER_TOKEN_BYTES)
        return false;
    for (size_t i = 0; i < WORKER_TOKEN_BYTES; i++)
        token[i] = (uint8_t)strtoul((char[]){digits[2 * i], digits[2 * i + 1], '\0'}, NULL, 16);
    return true;
}
