#include "backends/contract.h"

#include <string.h>

// The size of an operand's axis, counted from the end: 1 is the last.
static int64_t back(const Operand *operand, int axis) {
    return operand->layout.shape.dims[operand->layout.shape.rank - axis];
}

static bool is_float(const Operand *operand) {
    return dtype_is_float(operand->dtype);
}

static bool is_float_row(const Operand *operand, int64_t size) {
    return is_float(operand) && back(operand, 1) == size;
}

static bool is_float_matrix(const Operand *operand, int64_t rows, int64_t columns) {
    return is_float_row(operand, columns) && back(operand, 2) == rows;
}

static bool is_label_row(const Operand *operand, int64_t size) {
    return operand->dtype == DTYPE_I64 && back(operand, 1) == size;
}

static bool map_holds(const Kernel *kernel) {
    static const int input_counts[MAP_FUNCTION_COUNT] = {
        [MAP_ZERO] = 0,    [MAP_COPY] = 1, [MAP_ADD] = 2,  [MAP_SUB] = 2,  [MAP_MUL] = 2,       [MAP_DIV] = 2,
        [MAP_MUL_ADD] = 3, [MAP_RELU] = 1, [MAP_SILU] = 1, [MAP_GELU] = 1, [MAP_GELU_TANH] = 1,
    };
    int64_t function = kernel->map.function;
    if (function < 0 || function >= MAP_FUNCTION_COUNT)
        return false;
    for (int i = MAP_X; i < KERNEL_MAX_OPERANDS; i++) {
        if (operand_is_present(&kernel->operands[i]) != (i <= input_counts[function]))
            return false;
    }
    return function < MAP_DIV || is_float(&kernel->operands[MAP_OUT]);
}

static bool rows_holds(const Kernel *kernel) {
    const Operand *out = &kernel->operands[ROWS_OUT];
    const Operand *extra = &kernel->operands[ROWS_EXTRA_OUT];
    const Operand *x = &kernel->operands[ROWS_X];
    const Operand *bias = &kernel->operands[ROWS_BIAS];
    const Operand *labels = &kernel->operands[ROWS_LABELS];
    if (!operand_is_present(x))
        return false;
    int64_t size = back(x, 1);
    bool row_for_row = is_float(x) && is_float_row(out, size);
    bool weighted = row_for_row && is_float_row(&kernel->operands[ROWS_WEIGHT], size);
    switch (kernel->rows.function) {
    case ROWS_SUM:
        return back(out, 1) == 1 && (is_float(x) ? is_float(out) : out->dtype == dtype_accumulator(x->dtype));
    case ROWS_SOFTMAX:
        return row_for_row;
    case ROWS_RMS_NORM:
        return weighted && !operand_is_present(bias);
    case ROWS_LAYER_NORM:
        return weighted && (!operand_is_present(bias) || is_float_row(bias, size));
    case ROWS_TOP_K:
        return out->dtype == x->dtype && back(out, 1) <= size && is_label_row(extra, back(out, 1)) &&
               (!operand_is_present(labels) || is_label_row(labels, size)) && kernel->rows.origin >= 0 &&
               kernel->rows.origin <= TENSOR_MAX_BYTES;
    case ROWS_MERGE_WEIGHTS:
        return row_for_row && is_float_row(extra, 1);
    default:
        return false;
    }
}

static bool matmul_holds(const Kernel *kernel) {
    const Operand *out = &kernel->operands[MATMUL_OUT];
    const Operand *a = &kernel->operands[MATMUL_A];
    const Operand *bias = &kernel->operands[MATMUL_BIAS];
    int64_t m = back(out, 2);
    int64_t n = back(out, 1);
    return is_float(out) && is_float(a) && back(a, 2) == m &&
           is_float_matrix(&kernel->operands[MATMUL_B], back(a, 1), n) &&
           (!operand_is_present(bias) || is_float_matrix(bias, m, n)) && kernel->matmul.precision >= 0 &&
           kernel->matmul.precision < PRECISION_COUNT;
}

static bool attention_holds(const Kernel *kernel) {
    const Operand *out = &kernel->operands[ATTENTION_OUT];
    const Operand *lse = &kernel->operands[ATTENTION_LSE];
    const Operand *q = &kernel->operands[ATTENTION_Q];
    const Operand *k = &kernel->operands[ATTENTION_K];
    const Operand *v = &kernel->operands[ATTENTION_V];
    const Operand *mask = &kernel->operands[ATTENTION_MASK];
    if (!is_float(out) || !is_float(q) || !is_float(k))
        return false;
    int64_t heads = back(out, 3);
    int64_t queries = back(out, 2);
    int64_t keys = back(k, 2);
    if (back(q, 3) != heads || !is_float_matrix(q, queries, back(k, 1)))
        return false;
    if (!is_float_matrix(v, keys, back(out, 1)) || back(v, 3) != back(k, 3))
        return false;
    if (heads > 0 && (back(k, 3) == 0 || heads % back(k, 3) != 0))
        return false;
    if (operand_is_present(lse) && (!is_float_matrix(lse, queries, 1) || back(lse, 3) != heads))
        return false;
    if (operand_is_present(mask) && (dtype_is_integer(mask->dtype) || back(mask, 3) != heads ||
                                     back(mask, 2) != queries || back(mask, 1) != keys))
        return false;
    const AttentionParameters *given = &kernel->attention;
    return given->diagonal >= -2 * TENSOR_MAX_BYTES && given->diagonal <= 2 * TENSOR_MAX_BYTES &&
           given->window >= 0 && given->window <= TENSOR_MAX_BYTES && (given->causal || !given->window);
}

static bool gather_holds(const Kernel *kernel) {
    const Operand *out = &kernel->operands[GATHER_OUT];
    const Operand *table = &kernel->operands[GATHER_TABLE];
    const Operand *indices = &kernel->operands[GATHER_INDICES];
    const GatherParameters *given = &kernel->gather;
    return table->dtype == out->dtype && dtype_is_integer(indices->dtype) && back(out, 1) == 1 &&
           back(indices, 1) == 1 && given->origin >= 0 && given->origin <= given->total &&
           given->total <= TENSOR_MAX_BYTES && back(table, 1) <= given->total - given->origin;
}

static bool rope_holds(const Kernel *kernel) {
    const Operand *out = &kernel->operands[ROPE_OUT];
    const Operand *positions = &kernel->operands[ROPE_POSITIONS];
    const Operand *frequencies = &kernel->operands[ROPE_FREQUENCIES];
    int64_t size = back(out, 1);
    bool pairs_fit = operand_is_present(frequencies)
                         ? is_float(frequencies) && back(frequencies, 1) <= size / 2
                         : size % 2 == 0;
    return is_float(out) && is_float_row(&kernel->operands[ROPE_X], size) && operand_is_present(positions) &&
           back(positions, 1) == 1 && pairs_fit;
}

static const struct {
    const char *name;
    int own_axes;
    bool (*holds)(const Kernel *kernel);
} contracts[KERNEL_KIND_COUNT] = {
    [KERNEL_MAP] = {"map", 0, map_holds},          [KERNEL_ROWS] = {"rows", 1, rows_holds},
    [KERNEL_MATMUL] = {"matmul", 2, matmul_holds}, [KERNEL_ATTENTION] = {"attention", 3, attention_holds},
    [KERNEL_GATHER] = {"gather", 1, gather_holds}, [KERNEL_ROPE] = {"rope", 1, rope_holds},
};

int contract_own_axes(KernelKind kind) {
    return contracts[kind].own_axes;
}

static bool check_operand(const Operand *operand, const Shape *output, int batch_axes,
                          const Capabilities *capabilities, Error *error) {
    const Shape *shape = &operand->layout.shape;
    if (!dtype_is_valid(operand->dtype) || !operand->buffer)
        return FAIL(error, ERROR_INVALID, "it has no dtype or no buffer");
    if (!(capabilities->dtypes >> operand->dtype & 1))
        return FAIL(error, ERROR_UNSUPPORTED, "the %s backend has no %s", capabilities->backend,
                    dtype_name(operand->dtype));
    if (batch_axes < 0 || shape->rank != output->rank ||
        memcmp(shape->dims, output->dims, (size_t)batch_axes * sizeof(int64_t)) != 0)
        return FAIL(error, ERROR_INVALID, "its shape %s does not go with the output's %s",
                    shape_text(shape).chars, shape_text(output).chars);
    if (!layout_fits(&operand->layout, operand->buffer->size / dtype_size(operand->dtype)))
        return FAIL(error, ERROR_INVALID, "it reaches outside its buffer");
    return true;
}

bool contract_check(const Kernel *kernel, const Capabilities *capabilities, Error *error) {
    if ((unsigned)kernel->kind >= KERNEL_KIND_COUNT)
        return FAIL(error, ERROR_UNSUPPORTED, "unknown kind of kernel %d", (int)kernel->kind);
    const char *name = contracts[kernel->kind].name;
    const Shape *output = &kernel->operands[0].layout.shape;
    int batch_axes = output->rank - contracts[kernel->kind].own_axes;
    for (int i = 0; i < KERNEL_MAX_OPERANDS; i++) {
        const Operand *operand = &kernel->operands[i];
        if ((i == 0 || operand_is_present(operand)) &&
            !check_operand(operand, output, batch_axes, capabilities, error))
            return FAIL_IN(error, "operand %d of a %s kernel", i, name);
    }
    if (!contracts[kernel->kind].holds(kernel))
        return FAIL(error, ERROR_INVALID, "the operands or parameters of a %s kernel break its contract",
                    name);
    return true;
}
