// Log lines on standard error, as text or as JSON.
#pragma once

#include <stdint.h>

#include "core/error.h"

typedef enum {
    LOG_DEBUG,
    LOG_INFO,
    LOG_WARNING,
    LOG_ERROR,
} LogLevel;

// From now on, and for the whole process. The level is debug, info, warning or error, and the format text or
// json. NULL leaves either to PLAIT_LOG and PLAIT_LOG_FORMAT, which are all that a loadable module knows of.
MUST_CHECK bool log_configure(const char *level, const char *format, Error *error);

// As `log_configure` takes them.
const char *log_level_name(void);
const char *log_format_name(void);

bool log_shows(LogLevel level);

void log_line(LogLevel level, const char *format, ...) PRINTF_LIKE(2);
void log_job(LogLevel level, uint64_t job, const char *format, ...) PRINTF_LIKE(3);
