#include "core/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "core/text.h"

enum {
    UNSET = -1,
    MESSAGE_SIZE = 1024,
    HOST_SIZE = 256,
};

enum {
    FORMAT_TEXT,
    FORMAT_JSON
};

static const char *const level_names[] = {"debug", "info", "warning", "error", NULL};
static const char *const format_names[] = {"text", "json", NULL};

// Standard error belongs to the process, so these do too.
static atomic_int chosen_level = UNSET;
static atomic_int chosen_format = UNSET;

static int find_name(const char *const *names, const char *name) {
    for (int i = 0; name && names[i]; i++) {
        if (strcmp(name, names[i]) == 0)
            return i;
    }
    return UNSET;
}

static int setting(int chosen, const char *const *names, const char *variable, int fallback) {
    if (chosen == UNSET)
        chosen = find_name(names, getenv(variable));
    return chosen == UNSET ? fallback : chosen;
}

static int least_level(void) {
    return setting(atomic_load(&chosen_level), level_names, "PLAIT_LOG", LOG_WARNING);
}

static int line_format(void) {
    return setting(atomic_load(&chosen_format), format_names, "PLAIT_LOG_FORMAT", FORMAT_TEXT);
}

bool log_configure(const char *level, const char *format, Error *error) {
    atomic_store(&chosen_level, find_name(level_names, level));
    atomic_store(&chosen_format, find_name(format_names, format));
    if (level && atomic_load(&chosen_level) == UNSET)
        return FAIL(error, ERROR_INVALID, "--log (PLAIT_LOG) takes debug, info, warning or error, not '%s'",
                    level);
    if (format && atomic_load(&chosen_format) == UNSET)
        return FAIL(error, ERROR_INVALID, "--log-format (PLAIT_LOG_FORMAT) takes text or json, not '%s'",
                    format);
    return true;
}

const char *log_level_name(void) {
    return level_names[least_level()];
}

const char *log_format_name(void) {
    return format_names[line_format()];
}

bool log_shows(LogLevel level) {
    return (int)level >= least_level();
}

static void print_json(LogLevel level, uint64_t job, const char *message) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct tm utc;
    char second[32];
    strftime(second, sizeof second, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &utc));
    char host[HOST_SIZE] = "";
    gethostname(host, sizeof host - 1);
    char job_field[32] = "";
    if (job > 0)
        snprintf(job_field, sizeof job_field, ",\"job\":%" PRIu64, job);
    char quoted_host[2 * HOST_SIZE + 2];
    char quoted_message[2 * MESSAGE_SIZE + 2];
    fprintf(stderr, "{\"time\":\"%s.%06ldZ\",\"level\":\"%s\",\"host\":%s,\"pid\":%d%s,\"message\":%s}\n",
            second, now.tv_nsec / 1000, level_names[level], text_quote(host, quoted_host, sizeof quoted_host),
            (int)getpid(), job_field, text_quote(message, quoted_message, sizeof quoted_message));
}

// One call for each line, so that those of several threads and ranks do not mix. `job` is 0 for none.
static void print_line(LogLevel level, uint64_t job, const char *format, va_list arguments) {
    if (!log_shows(level))
        return;
    char message[MESSAGE_SIZE];
    vsnprintf(message, sizeof message, format, arguments);
    text_repair(message);
    if (line_format() == FORMAT_JSON)
        print_json(level, job, message);
    else if (job > 0)
        fprintf(stderr, "plait: %s: job %" PRIu64 ": %s\n", level_names[level], job, message);
    else
        fprintf(stderr, "plait: %s: %s\n", level_names[level], message);
}

void log_line(LogLevel level, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_line(level, 0, format, arguments);
    va_end(arguments);
}

void log_job(LogLevel level, uint64_t job, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_line(level, job, format, arguments);
    va_end(arguments);
}
