// Element-wise kernels.
#include "backends/webgpu/copy.h"
#include "backends/webgpu/kernels.h"
#include "backends/webgpu/work.h"

enum {
    X = FIRST_INPUT,
    Y,
    Z,
    THREADS = 256,
};

static const ShaderConstant constants[] = {
    SHADER_CONSTANT(X),
    SHADER_CONSTANT(Y),
    SHADER_CONSTANT(Z),
    SHADER_CONSTANT(MAP_ADD),
    SHADER_CONSTANT(MAP_SUB),
    SHADER_CONSTANT(MAP_MUL),
    SHADER_CONSTANT(MAP_DIV),
    SHADER_CONSTANT(MAP_MUL_ADD),
    SHADER_CONSTANT(MAP_RELU),
    SHADER_CONSTANT(MAP_SILU),
    SHADER_CONSTANT(MAP_GELU),
    SHADER_CONSTANT(MAP_GELU_TANH),
    {0},
};
static const Shader floats_shader = {"map_floats", {"functions"}, THREADS, constants};
static const Shader any_shader = {"map_any", {"functions", "integers"}, THREADS, constants};

static bool dispatch(Gpu *gpu, const Work *work, Error *error) {
    bool are_floats = true;
    for (int i = 0; i < OPERAND_COUNT; i++)
        are_floats &= !operand_is_present(&work->operands[i]) || dtype_is_float(work->operands[i].dtype);
    const Operand *out = &work->operands[OUT];
    Shape threads = shape_with_columns(out, divide_up(operand_dims(out)[3], are_floats ? 4 : 1));
    uint32_t function = (uint32_t)work->kernel->map.function;
    Dispatch map = {are_floats ? &floats_shader : &any_shader, divide_up(shape_count(&threads), THREADS),
                    &function, sizeof function};
    return batch_dispatch(gpu, &map, work->operands, error);
}

bool gpu_map(Gpu *gpu, const Kernel *kernel, Error *error) {
    static const Method method = {{[OUT] = "abcd", [X] = "abcd", [Y] = "abcd", [Z] = "abcd"}, dispatch};
    const Operand *out = &kernel->operands[MAP_OUT];
    const Operand *x = &kernel->operands[MAP_X];
    if (kernel->map.function == MAP_ZERO || (kernel->map.function == MAP_COPY && x->dtype == out->dtype))
        return copy_bits(gpu, out, x, error);
    Work work = work_of_kernel(&method, kernel);
    return work_run(gpu, &work, error);
}
