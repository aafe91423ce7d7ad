#include "cli/command.h"

#include <stdlib.h>

#include "cli/stop.h"
#include "core/log.h"
#include "proto/wire.h"

// Ends a command that is stuck where no signal reaches it, as on a pipe that nobody reads.
static const double stuck_seconds = 10;

const Option listing_options[] = {{"json", OPTION_FLAG, NULL, "print JSON instead of a table"}, {0}};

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

bool command_catch_signals(Error *error) {
    return stop_catch_signals(error) && stop_enforce(stuck_seconds, STATUS_FAILED, error);
}

Session *command_open_session(const char *address, Error *error) {
    return session_open(&(SessionOptions){.address = address, .interrupt = stop_wakeup()}, error);
}

ExitStatus command_with_session(const Arguments *arguments, SessionAction act) {
    Error error;
    Arena arena = {0};
    Session *session =
        command_catch_signals(&error) ? command_open_session(command_address(arguments), &error) : NULL;
    bool done = session && act(session, arguments, &arena, &error);
    session_close(session);
    arena_release(&arena);
    return done ? STATUS_DONE : command_fail(&error);
}

ExitStatus command_fail(const Error *error) {
    log_line(LOG_ERROR, "%s", error->message);
    return STATUS_FAILED;
}

ExitStatus command_misuse(const Error *error) {
    command_fail(error);
    return STATUS_USAGE;
}
