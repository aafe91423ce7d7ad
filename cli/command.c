#include "cli/command.h"

#include <stdlib.h>

#include "core/log.h"
#include "proto/wire.h"

const Option connect_options[] = {
    {"connect", OPTION_TEXT, "ADDRESS", "the coordinator, such as tcp://host:7440; or set PLAIT_ADDRESS"},
    {"key", OPTION_UNSUPPORTED, "FILE", "this version has no keys or encryption"},
    {0},
};

const char *command_named_address(const Arguments *arguments) {
    const char *variable = getenv("PLAIT_ADDRESS");
    return arguments_text(arguments, "connect", variable && *variable ? variable : NULL);
}

const char *command_address(const Arguments *arguments) {
    const char *address = command_named_address(arguments);
    return address ? address : DEFAULT_ADDRESS;
}

ExitStatus command_fail(const Error *error) {
    log_line(LOG_ERROR, "%s", error->message);
    return STATUS_FAILED;
}

ExitStatus command_misuse(const Error *error) {
    command_fail(error);
    return STATUS_USAGE;
}
