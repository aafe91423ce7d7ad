#include "backends/cpu/cpu.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/half.h"

static char *element(const Operand *operand, int64_t a, int64_t b, int64_t c, int64_t d) {
    const int64_t *strides = operand->layout.strides;
    int64_t index = a * strides[0] + b * strides[1] + c * strides[2] + d * strides[3];
    return (char *)operand_address(operand) + index * dtype_size(operand->dtype);
}

static double load(const Operand *operand, int64_t a, int64_t b, int64_t c, int64_t d) {
    if (!operand_is_present(operand))
        return 0;
    const void *at = element(operand, a, b, c, d);
    switch (operand->dtype) {
    case DTYPE_F64:
        return *(const double *)at;
    case DTYPE_F32:
        return *(const float *)at;
    case DTYPE_F16:
        return f16_to_float(*(const uint16_t *)at);
    case DTYPE_BF16:
        return bf16_to_float(*(const uint16_t *)at);
    case DTYPE_I64:
        return (double)*(const int64_t *)at;
    case DTYPE_I32:
        return *(const int32_t *)at;
    default:
        return *(const uint8_t *)at;
    }
}

static void store(const Operand *operand, int64_t a, int64_t b, int64_t c, int64_t d, double value) {
    void *at = element(operand, a, b, c, d);
    if (operand->dtype == DTYPE_F64)
        *(double *)at = value;
    else if (operand->dtype == DTYPE_F32)
        *(float *)at = (float)value;
    else if (operand->dtype == DTYPE_F16)
        *(uint16_t *)at = f16_from_float(float_toward_half(value));
    else
        *(uint16_t *)at = bf16_from_float(float_toward_half(value));
}

static void map_row(const Kernel *kernel, int64_t a, int64_t b, int64_t c) {
    const Operand *operands = kernel->operands;
    for (int64_t d = 0; d < operands[0].layout.shape.dims[3]; d++) {
        if (kernel->map.function == MAP_COPY && operands[0].dtype == operands[1].dtype) {
            memcpy(element(&operands[0], a, b, c, d), element(&operands[1], a, b, c, d),
                   (size_t)dtype_size(operands[0].dtype));
            continue;
        }
        double x = load(&operands[MAP_X], a, b, c, d);
        double y = load(&operands[MAP_Y], a, b, c, d);
        bool product = kernel->map.function == MAP_MUL || kernel->map.function == MAP_MUL_ADD;
        store(&operands[0], a, b, c, d, product ? x * y + load(&operands[MAP_Z], a, b, c, d) : x + y);
    }
}

static void matmul_row(const Kernel *kernel, int64_t a, int64_t b, int64_t row) {
    const Operand *operands = kernel->operands;
    for (int64_t column = 0; column < operands[0].layout.shape.dims[3]; column++) {
        double sum = 0;
        for (int64_t i = 0; i < operands[MATMUL_A].layout.shape.dims[3]; i++)
            sum += load(&operands[MATMUL_A], a, b, row, i) * load(&operands[MATMUL_B], a, b, i, column);
        store(&operands[0], a, b, row, column,
              kernel->matmul.alpha * sum + load(&operands[MATMUL_BIAS], a, b, row, column));
    }
}

static double softmax(double *scores, int64_t count) {
    double highest = -INFINITY;
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        highest = fmax(highest, scores[i]);
    for (int64_t i = 0; i < count; i++)
        sum += scores[i] = scores[i] == -INFINITY ? 0 : exp(scores[i] - highest);
    for (int64_t i = 0; i < count && sum != 0; i++)
        scores[i] /= sum;
    return highest + log(sum);
}

static void merge_row(const Kernel *kernel, int64_t a, int64_t b, int64_t c, double *scores) {
    int64_t count = kernel->operands[ROWS_X].layout.shape.dims[3];
    for (int64_t i = 0; i < count; i++)
        scores[i] = load(&kernel->operands[ROWS_X], a, b, c, i);
    store(&kernel->operands[ROWS_EXTRA_OUT], a, b, c, 0, softmax(scores, count));
    for (int64_t i = 0; i < count; i++)
        store(&kernel->operands[ROWS_OUT], a, b, c, i, scores[i]);
}

static void attention_row(const Kernel *kernel, int64_t batch, int64_t head, int64_t row, double *scores) {
    const Operand *operands = kernel->operands;
    const AttentionParameters *given = &kernel->attention;
    const int64_t *key_dims = operands[ATTENTION_K].layout.shape.dims;
    int64_t key_head = head / (operands[0].layout.shape.dims[1] / key_dims[1]);
    for (int64_t key = 0; key < key_dims[2]; key++) {
        double score = 0;
        for (int64_t i = 0; i < key_dims[3]; i++)
            score += load(&operands[ATTENTION_Q], batch, head, row, i) *
                     load(&operands[ATTENTION_K], batch, key_head, key, i);
        score *= given->scale;
        score = given->softcap ? given->softcap * tanh(score / given->softcap) : score;
        double mask = load(&operands[ATTENTION_MASK], batch, head, row, key);
        if (operands[ATTENTION_MASK].dtype == DTYPE_BOOL)
            mask = mask ? 0 : -INFINITY;
        int64_t age = row + given->diagonal - key;
        bool hidden =
            mask == -INFINITY || (given->causal && age < 0) || (given->window && age >= given->window);
        scores[key] = hidden ? -INFINITY : score + mask;
    }
    double lse = softmax(scores, key_dims[2]);
    if (operand_is_present(&operands[ATTENTION_LSE]))
        store(&operands[ATTENTION_LSE], batch, head, row, 0, lse);
    for (int64_t i = 0; i < operands[0].layout.shape.dims[3]; i++) {
        double sum = 0;
        for (int64_t key = 0; key < key_dims[2]; key++)
            sum += scores[key] == 0 ? 0 : scores[key] * load(&operands[ATTENTION_V], batch, key_head, key, i);
        store(&operands[0], batch, head, row, i, sum);
    }
}

static bool cpu_launch(Backend *backend, const Kernel *kernel, Error *error) {
    (void)backend;
    bool merge = kernel->kind == KERNEL_ROWS && kernel->rows.function == ROWS_MERGE_WEIGHTS;
    bool map = kernel->kind == KERNEL_MAP && kernel->map.function <= MAP_MUL_ADD &&
               kernel->map.function != MAP_SUB && kernel->map.function != MAP_DIV;
    if (!merge && !map && kernel->kind != KERNEL_MATMUL && kernel->kind != KERNEL_ATTENTION)
        return FAIL(error, ERROR_UNSUPPORTED, "the CPU backend lacks this kernel");
    const int64_t *dims = kernel->operands[0].layout.shape.dims;
    int64_t length = merge ? dims[3] : kernel->operands[ATTENTION_K].layout.shape.dims[2];
    double *scores = malloc((size_t)(length + 1) * sizeof(double));
    if (!scores)
        return FAIL_NO_MEMORY(error);
    for (int64_t row = 0; row < dims[0] * dims[1] * dims[2]; row++) {
        int64_t a = row / dims[2] / dims[1];
        int64_t b = row / dims[2] % dims[1];
        if (map)
            map_row(kernel, a, b, row % dims[2]);
        else if (merge)
            merge_row(kernel, a, b, row % dims[2], scores);
        else if (kernel->kind == KERNEL_MATMUL)
            matmul_row(kernel, a, b, row % dims[2]);
        else
            attention_row(kernel, a, b, row % dims[2], scores);
    }
    free(scores);
    return true;
}

static Buffer *cpu_allocate(Backend *backend, int64_t size, Error *error) {
    (void)backend;
    Buffer *buffer = malloc(sizeof *buffer);
    if (!buffer || posix_memalign(&buffer->address, 64, (size_t)size) != 0) {
        free(buffer);
        error_set(error, ERROR_OUT_OF_MEMORY, "cannot allocate %s", bytes_text(size).chars);
        return NULL;
    }
    buffer->size = size;
    return buffer;
}

static void cpu_free(Backend *backend, Buffer *buffer) {
    (void)backend;
    free(buffer->address);
    free(buffer);
}

static bool cpu_write(Backend *backend, Buffer *buffer, int64_t offset, const void *bytes, int64_t size,
                      Error *error) {
    (void)backend;
    (void)error;
    memcpy((char *)buffer->address + offset, bytes, (size_t)size);
    return true;
}

static bool cpu_read(Backend *backend, Buffer *buffer, int64_t offset, void *bytes, int64_t size,
                     Error *error) {
    (void)backend;
    (void)error;
    memcpy(bytes, (char *)buffer->address + offset, (size_t)size);
    return true;
}

static bool cpu_wait(Backend *backend, Error *error) {
    (void)backend;
    (void)error;
    return true;
}

static MemoryFigures cpu_memory(Backend *backend) {
    (void)backend;
    return host_memory();
}

static void cpu_close(Backend *backend) {
    free(backend);
}

static int cpu_count(Error *error) {
    (void)error;
    return 1;
}

static Backend *cpu_open(const BackendOptions *options, Error *error) {
    static const BackendFunctions functions = {cpu_close, cpu_allocate, cpu_free, cpu_write,
                                               cpu_read,  cpu_launch,   cpu_wait, cpu_memory};
    (void)options;
    Backend *backend = malloc(sizeof *backend);
    if (!backend) {
        error_set(error, ERROR_OUT_OF_MEMORY, "out of host memory");
        return NULL;
    }
    *backend = (Backend){.functions = &functions};
    backend->capabilities =
        (Capabilities){.backend = "cpu", .name = "CPU", .dtypes = DTYPE_SET_ALL, .threads = 1};
    return backend;
}

const BackendDriver plait_cpu_driver = {cpu_count, cpu_open};
