// Loadable modules. What needs CUDA, NCCL or wgpu is one, so that plait starts on nodes without them.
#pragma once

#include <stddef.h>

#include "core/error.h"

#define MODULE_EXPORT __attribute__((visibility("default")))

MUST_CHECK bool executable_path(char *path, size_t size, Error *error);

// Loads libplait_NAME.so for good and returns the address of a symbol in it. It is looked for in
// PLAIT_MODULE_PATH if that is set, else in ../lib/plait from the executable.
MUST_CHECK void *module_symbol(const char *name, const char *symbol, Error *error);
