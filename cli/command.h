// What a subcommand is, and what they all share.
#pragma once

#include "cli/launcher.h"
#include "cli/options.h"

typedef enum {
    STATUS_DONE,
    STATUS_FAILED,
    STATUS_USAGE,
} ExitStatus;

typedef struct {
    const char *name;
    const char *summary;
    const char *usage;    // what follows the name
    const char *details;  // optional
    const char *examples; // indented lines
    const Option *tables[4];
    int least_operands;
    int most_operands;
    OperandHook first_operand;                      // optional
    void (*print_help)(const Arguments *arguments); // optional; adds to the details
    bool spans_ranks; // under a launcher, rank 0 alone runs it, and the other ranks wait to work for it

    // Reports its own failure. `launcher` is NULL unless the command spans ranks and a launcher started it.
    ExitStatus (*run)(const Arguments *arguments, Launcher *launcher);
} Command;

extern const Command serve_command, worker_command;

// --connect and --key.
extern const Option connect_options[];

// From --connect, else PLAIT_ADDRESS, else NULL.
const char *command_named_address(const Arguments *arguments);

// The same, else the default address.
const char *command_address(const Arguments *arguments);

// These print the error and return their status.
ExitStatus command_fail(const Error *error);
ExitStatus command_misuse(const Error *error);
