// Lets Python launch kernels on the real CUDA backend, on memory that PyTorch owns, without knowing how the
// structs are laid out. device.py is its one caller. A function that can fail returns a message, or NULL.
#include <stdlib.h>
#include <string.h>

#include "backends/devices.h"
#include "core/module.h"

typedef struct {
    Backend *backend;
    Error error;
} Device;

typedef struct {
    Kernel kernel;
    Buffer buffers[KERNEL_MAX_OPERANDS];
} Call;

// The device lives as long as the process.
MODULE_EXPORT const char *shim_open(Device **device) {
    *device = calloc(1, sizeof **device);
    if (!*device)
        return "out of host memory";
    (*device)->backend = device_open("cuda:0", 0, 0, &(*device)->error);
    return (*device)->backend ? NULL : (*device)->error.message;
}

MODULE_EXPORT void *shim_stream(const Device *device) {
    return device->backend->stream;
}

MODULE_EXPORT size_t shim_call_size(void) {
    return sizeof(Call);
}

// `call` starts as zeros.
MODULE_EXPORT void shim_set_kind(Call *call, int kind, const void *words) {
    call->kernel.kind = (KernelKind)kind;
    memcpy(call->kernel.words, words, sizeof call->kernel.words);
}

MODULE_EXPORT void shim_set_operand(Call *call, int index, const char *dtype, void *address, int64_t bytes,
                                    int64_t offset, int rank, const int64_t *dims, const int64_t *strides) {
    call->buffers[index] = (Buffer){address, bytes};
    Operand *operand = &call->kernel.operands[index];
    *operand = (Operand){dtype_from_name(dtype), .buffer = &call->buffers[index],
                         .layout = {.shape.rank = rank, .offset = offset}};
    memcpy(operand->layout.shape.dims, dims, (size_t)rank * sizeof *dims);
    memcpy(operand->layout.strides, strides, (size_t)rank * sizeof *strides);
}

MODULE_EXPORT const char *shim_launch(Device *device, const Call *call) {
    return backend_launch(device->backend, &call->kernel, &device->error) ? NULL : device->error.message;
}

MODULE_EXPORT const char *shim_wait(Device *device) {
    return device->backend->functions->wait(device->backend, &device->error) ? NULL : device->error.message;
}
