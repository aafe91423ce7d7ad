// Recording work. Dispatches gather in one command buffer, which is submitted when the host needs a result,
// when it writes to a buffer that they use, or when there are many.
#pragma once

#include "backends/webgpu/shaders.h"

MUST_CHECK bool batch_open(Gpu *gpu, Error *error);

// Drops what is recorded.
void batch_close(Gpu *gpu);

typedef struct {
    const Shader *shader;
    int64_t groups;
    const void *parameters; // laid out as the shader's `struct Parameters`
    size_t parameter_bytes;
} Dispatch;

// Every operand has LAUNCH_RANK axes and spans at most gpu->span_bytes. There may be any number of groups.
MUST_CHECK bool batch_dispatch(Gpu *gpu, const Dispatch *dispatch, const Operand operands[OPERAND_COUNT],
                               Error *error);

// Copies to the start of the target. The offset and the size are multiples of 4.
void batch_copy(Gpu *gpu, Buffer *target, Buffer *source, int64_t offset, int64_t size);

// Whether work that is recorded, but not yet submitted, uses the buffer.
bool batch_uses(const Gpu *gpu, const Buffer *buffer);

MUST_CHECK bool batch_submit(Gpu *gpu, Error *error);

// Submits, and waits until the GPU is idle.
MUST_CHECK bool batch_finish(Gpu *gpu, Error *error);
