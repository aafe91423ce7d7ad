// Tensors on the CPU backend, whose memory the tests read and write in place.
#pragma once

#include "backends/cpu/cpu.h"
#include "backends/cpu/elements.h"
#include "tests/check.h"

static inline Backend *open_cpu(int threads) {
    Error error;
    Backend *backend = plait_cpu_driver.open(&(BackendOptions){.threads = threads}, &error);
    assert_succeeds(backend, &error);
    return backend;
}

static inline Operand tensor_create(Backend *backend, DType dtype, Shape shape) {
    Error error;
    Buffer *buffer = backend->functions->allocate(backend, shape_count(&shape) * dtype_size(dtype), &error);
    assert_succeeds(buffer, &error);
    return (Operand){dtype, .buffer = buffer, .layout = layout_dense(&shape)};
}

static inline void *matrix_at(const Operand *matrix, int64_t row, int64_t column) {
    int64_t index = row * matrix->layout.strides[0] + column * matrix->layout.strides[1];
    return (char *)operand_address(matrix) + index * dtype_size(matrix->dtype);
}

static inline double matrix_get(const Operand *matrix, int64_t row, int64_t column) {
    return element_load(matrix_at(matrix, row, column), matrix->dtype);
}

static inline void matrix_set(const Operand *matrix, int64_t row, int64_t column, double value) {
    element_store(matrix_at(matrix, row, column), matrix->dtype, value);
}

static inline void run_kernel(Backend *backend, const Kernel *kernel) {
    Error error;
    assert_succeeds(backend_launch(backend, kernel, &error), &error);
}

static inline void free_operands(Backend *backend, const Kernel *kernel) {
    for (int i = 0; i < KERNEL_MAX_OPERANDS; i++) {
        if (operand_is_present(&kernel->operands[i]))
            backend->functions->free(backend, kernel->operands[i].buffer);
    }
}

// Seeded, from 0 to 2^31 - 1.
static inline int64_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(*state >> 33);
}
