#include "backends/webgpu/teams.h"

#include <stdlib.h>

enum {
    ELEMENTS_PER_THREAD = 16, // with fewer, reducing costs more than loading
    INTERLEAVED_TEAMS = 16,   // together they read a cache line or more
};

Teams teams_choose(int64_t items, int64_t length, bool interleave) {
    int64_t neighbours = interleave ? min_i64(items, INTERLEAVED_TEAMS) : 1;
    uint32_t size = 1;
    while (size * ELEMENTS_PER_THREAD < length && 2 * size * neighbours <= TEAM_THREADS)
        size *= 2;
    return (Teams){size, interleave};
}

Teams teams_for_rows(const Operand *x, int64_t items, int64_t length) {
    const int64_t *strides = x->layout.strides;
    return teams_choose(items, length, x->layout.shape.dims[2] > 1 && llabs(strides[2]) < llabs(strides[3]));
}

int64_t teams_groups(Teams teams, int64_t items) {
    return divide_up(items, TEAM_THREADS / teams.size);
}
