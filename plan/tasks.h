// Tasks: shards with their operands in place.
#pragma once

#include "plan/shards.h"

typedef enum {
    PHASE_WHOLE,   // all inputs, and the outputs
    PHASE_PARTIAL, // the inputs that partial results need, and those results
    PHASE_MERGE,   // the other inputs, and the outputs
} Phase;

// One task for each shard, with no operands yet. NULL on failure.
Task *tasks_create(Draft *draft, const Node *node, const NeedList *shards, Phase phase);

// Fetches an input for all the tasks, if their phase has it.
void tasks_fetch(Draft *draft, Task *tasks, const NeedList *shards, Phase phase, int input);

// Makes a task's outputs, as pieces of their values unless they are partial.
void task_add_outputs(Draft *draft, Task *task, int worker);

// All three steps.
Task *tasks_prepare(Draft *draft, const Node *node, const NeedList *shards, Phase phase);

// The part of a task that a box within its own makes up. False if the arena fails.
MUST_CHECK bool task_narrow(Draft *draft, const Task *task, const Box *box, Task *part);

void task_set_input(Task *task, int input, const Operand *operand);

// In parts, if its temporaries would otherwise take much of the memory.
void task_lower(Draft *draft, const Task *task, int worker);
