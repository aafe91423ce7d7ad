#include "backends/cuda/teams.h"

#include "core/numbers.h"

enum {
    SHARED_BLOCK_THREADS = 128, // of a block that several small teams share
    STREAMING_THREADS =
        256, // of a team that reads its row in chunks: several such blocks fit on a multiprocessor
};

CudaTeams cuda_teams(const Shape *shape, CudaFormat format, int64_t segments) {
    const int64_t *dims = shape->dims;
    int64_t vectors = dims[3] / format.width;
    CudaTeams teams = {.dims = {dims[0], dims[1], dims[2], vectors}, .rows = dims[0] * dims[1] * dims[2]};
    teams.segment_vectors = segments > 1 ? round_up(divide_up(vectors, segments), WARP_SIZE) : vectors;
    teams.segments = segments > 1 ? divide_up(vectors, teams.segment_vectors) : 1;
    int64_t depth = TEAM_STRIP_BYTES / dtype_size(format.arithmetic) / format.width;
    int64_t strips = divide_up(teams.segment_vectors, depth);
    int64_t chunks = strips > TEAM_LIMIT ? divide_up(strips, STREAMING_THREADS) : 1;
    if (strips <= WARP_SIZE)
        teams.lanes = 1 << cuda_log2_up(strips, WARP_SIZE);
    else
        teams.lanes = (int)round_up(divide_up(strips, chunks), WARP_SIZE);
    teams.holds_row = teams.segments == 1 && strips <= teams.lanes;
    return teams;
}

CudaGrid cuda_teams_grid(const CudaTeams *teams) {
    int threads = teams->lanes > WARP_SIZE ? teams->lanes : SHARED_BLOCK_THREADS;
    return (CudaGrid){.blocks = {divide_up(teams->rows, threads / teams->lanes), teams->segments},
                      .threads = threads};
}
