// The table of all operations.
#pragma once

#include "ops/op.h"

// Ends with NULL.
extern const Op *const op_table[];

// NULL, with an error that lists the ops, if there is none of that name.
const Op *op_find(const char *name, Error *error);
