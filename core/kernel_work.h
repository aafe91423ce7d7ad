// The least work that a kernel takes, to hold its time against a machine's limits.
#pragma once

#include "core/kernel.h"

typedef struct {
    double operations; // two for each multiply-add of a product or of attention; none in other kernels
    double bytes;      // in one pass over its operands
    DType dtype;       // whose rate bounds the operations
} KernelWork;

extern const char *const kernel_kind_names[KERNEL_KIND_COUNT];

// For a kernel that keeps its contract.
KernelWork kernel_work(const Kernel *kernel);
