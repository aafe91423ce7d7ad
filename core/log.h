// Log lines on standard error. PLAIT_LOG (debug, info, warning or error) sets the least level shown.
#pragma once

#include "core/error.h"

typedef enum {
    LOG_DEBUG,
    LOG_INFO,
    LOG_WARNING,
    LOG_ERROR,
} LogLevel;

void log_line(LogLevel level, const char *format, ...) PRINTF_LIKE(2);
