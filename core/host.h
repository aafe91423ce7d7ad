// What this process may use of its machine, with affinity masks and container limits taken into account.
#pragma once

#include <stdint.h>

typedef struct {
    int64_t total;
    int64_t free;
} MemoryFigures;

// The cores in the affinity mask, capped by the cgroup's CPU quota. At least 1.
int host_cores(void);

// The cgroup's CPU quota, in cores; infinite if there is none.
double host_cpu_quota(void);

// Physical memory, capped by the cgroup's limit.
MemoryFigures host_memory(void);
