// Sums of rows. Long rows are summed in segments, whose sums are summed in turn.
#include "backends/webgpu/buffers.h"
#include "backends/webgpu/kernels.h"
#include "backends/webgpu/teams.h"
#include "backends/webgpu/work.h"

enum {
    X = FIRST_INPUT,
    SEGMENT_PER_MEMBER = 32, // the least, in elements
};

typedef struct {
    Teams teams;
    uint32_t segment;
} Parameters;

static const ShaderConstant constants[] = {SHADER_CONSTANT(X), {0}};
static const Shader shader = {"sum", {"teams", "integers"}, TEAM_THREADS, constants};

// Into as many segments as the output has columns.
static bool sum_segments(Gpu *gpu, const Operand *out, const Operand *x, Teams teams, Error *error) {
    int64_t segment = round_up(divide_up(operand_dims(x)[3], operand_dims(out)[3]), 4);
    Parameters parameters = {teams, (uint32_t)segment};
    Operand operands[OPERAND_COUNT] = {[OUT] = *out, [X] = *x};
    int64_t groups = teams_groups(teams, shape_count(&out->layout.shape));
    return batch_dispatch(gpu, &(Dispatch){&shader, groups, &parameters, sizeof parameters}, operands, error);
}

static bool take_partial_sums(Gpu *gpu, const Work *work, int64_t count, Work *last, Error *error) {
    *last = *work;
    Shape shape = shape_with_columns(&work->operands[OUT], count);
    return scratch_take(gpu, dtype_accumulator(work->operands[X].dtype), &shape, &last->operands[X], error);
}

static bool dispatch(Gpu *gpu, const Work *work, Error *error) {
    const Operand *x = &work->operands[X];
    int64_t rows = shape_count(&work->operands[OUT].layout.shape);
    int64_t length = operand_dims(x)[3];
    Teams teams = teams_for_rows(x, rows, length);
    int64_t segments =
        min_i64(GROUPS_TO_FILL / teams_groups(teams, rows), length / teams.size / SEGMENT_PER_MEMBER);
    segments = min_i64(segments, gpu->span_bytes / dtype_size(DTYPE_I64) / rows);
    if (segments < 2)
        return sum_segments(gpu, &work->operands[OUT], x, teams, error);
    Work last;
    if (!take_partial_sums(gpu, work, segments, &last, error))
        return false;
    bool done = sum_segments(gpu, &last.operands[X], x, teams, error) && work_run(gpu, &last, error);
    scratch_give_back(gpu, &last.operands[X]);
    return done;
}

static bool sum_halves(Gpu *gpu, const Work *work, Error *error) {
    Work halves[2];
    work_halve(work, LABEL_MERGED, halves);
    Work last;
    if (!take_partial_sums(gpu, work, 2, &last, error))
        return false;
    halves[0].operands[OUT] = operand_columns(&last.operands[X], 0, 1);
    halves[1].operands[OUT] = operand_columns(&last.operands[X], 1, 1);
    bool done =
        work_run(gpu, &halves[0], error) && work_run(gpu, &halves[1], error) && work_run(gpu, &last, error);
    scratch_give_back(gpu, &last.operands[X]);
    return done;
}

bool gpu_sum(Gpu *gpu, const Kernel *kernel, Error *error) {
    static const Method method = {{[OUT] = "abc.", [X] = "abc*"}, dispatch, sum_halves};
    Work work = {&method, .operands = {[OUT] = kernel->operands[ROWS_OUT], [X] = kernel->operands[ROWS_X]}};
    return work_run(gpu, &work, error);
}
