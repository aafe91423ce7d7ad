#include "core/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/text.h"

static const char *const level_names[] = {"debug", "info", "warning", "error"};

static LogLevel least_level(void) {
    const char *setting = getenv("PLAIT_LOG");
    for (int level = LOG_DEBUG; setting && level <= LOG_ERROR; level++) {
        if (strcmp(setting, level_names[level]) == 0)
            return (LogLevel)level;
    }
    return LOG_WARNING;
}

void log_line(LogLevel level, const char *format, ...) {
    if (level < least_level())
        return;
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    text_repair(line);
    fprintf(stderr, "plait: %s: %s\n", level_names[level], line);
}
