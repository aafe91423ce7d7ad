#include "core/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "core/text.h"

void error_set(Error *error, ErrorCode code, const char *format, ...) {
    // Formatted aside, because an argument may be the old message.
    char message[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    text_repair(message);
    error->code = code;
    memcpy(error->message, message, strlen(message) + 1);
}

void error_add_context(Error *error, const char *format, ...) {
    char context[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    error_set(error, error->code, "%s: %s", context, error->message);
}

static ErrorCode code_of_errno(int number) {
    switch (number) {
    case ENOENT:
        return ERROR_NOT_FOUND;
    case EACCES:
    case EPERM:
    case EROFS:
        return ERROR_DENIED;
    case ENOMEM:
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
        return ERROR_OUT_OF_MEMORY;
    case EINVAL:
    case EISDIR:
    case ENOTDIR:
    case ENAMETOOLONG:
        return ERROR_INVALID;
    default:
        return ERROR_UNAVAILABLE;
    }
}

void error_set_errno(Error *error, const char *format, ...) {
    int number = errno;
    char context[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    error_set(error, code_of_errno(number), "%s: %s", context, strerror(number));
}

void error_set_remote(Error *error, int code, const char *message) {
    bool known = code > ERROR_NONE && code <= ERROR_INTERNAL;
    error_set(error, known ? (ErrorCode)code : ERROR_INTERNAL, "%s", message);
}

const char *error_code_name(ErrorCode code) {
    static const char *const names[] = {
        "ok",        "invalid", "not_found",   "unsupported", "out_of_memory", "denied",
        "cancelled", "timeout", "unavailable", "lost",        "internal",
    };
    return (unsigned)code <= ERROR_INTERNAL ? names[code] : "internal";
}
