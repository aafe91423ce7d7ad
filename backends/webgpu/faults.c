#include "backends/webgpu/faults.h"

#include "backends/indices.h"
#include "backends/webgpu/buffers.h"
#include "backends/webgpu/transfers.h"

// Laid out as in shaders/faults.wgsl.
typedef struct {
    int64_t index;
    int64_t total;
    uint32_t is_signed;
    uint32_t has_bad_index;
    uint32_t has_non_finite;
} Fault;

bool fault_operand(Gpu *gpu, Operand *operand, Error *error) {
    if (!gpu->fault)
        gpu->fault = buffer_create_storage(gpu, sizeof(Fault), error); // WebGPU zeroes it
    Shape shape = {LAUNCH_RANK, {1, 1, 1, sizeof(Fault)}};
    *operand = (Operand){.dtype = DTYPE_U8, .buffer = gpu->fault, .layout = layout_dense(&shape)};
    gpu->may_have_fault = gpu->fault != NULL;
    return gpu->fault != NULL;
}

bool faults_check(Gpu *gpu, Error *error) {
    Fault fault = {0};
    if (gpu->may_have_fault && !transfer_read(gpu, gpu->fault, 0, &fault, sizeof fault, error))
        return false;
    gpu->may_have_fault = false;
    if (!fault.has_bad_index && !fault.has_non_finite)
        return true;
    if (!transfer_write(gpu, gpu->fault, 0, &(Fault){0}, sizeof fault, error))
        return false;
    if (!fault.has_bad_index)
        return FAIL(error, ERROR_INVALID, "NaN or infinity cannot be quantized");
    return index_fail((uint64_t)fault.index, !fault.is_signed, (int64_t)fault.total, error);
}
