// Kernels and positions as a failure prints them.
#pragma once

#include "core/kernel.h"

void describe_kernel(const Kernel *kernel);

// The full index of an element, from the number of its row and its column.
ShortText describe_position(const Shape *shape, int64_t row, int64_t column);
