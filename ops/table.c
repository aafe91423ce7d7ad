#include "ops/table.h"

#include <stdio.h>
#include <string.h>

extern const Op op_matmul, op_attention, op_rms_norm, op_layer_norm, op_softmax, op_silu, op_relu, op_gelu,
    op_add, op_sub, op_mul, op_div, op_astype, op_zeros, op_take, op_concat, op_sum, op_top_k, op_rope,
    op_reshape, op_expand_dims, op_transpose, op_slice, op_index, op_broadcast_to, op_append, op_remove,
    op_quantize, op_dequantize;

const Op *const op_table[] = {
    &op_matmul,       &op_attention, &op_rms_norm,    &op_layer_norm, &op_softmax,    &op_silu,
    &op_relu,         &op_gelu,      &op_add,         &op_sub,        &op_mul,        &op_div,
    &op_astype,       &op_zeros,     &op_take,        &op_concat,     &op_sum,        &op_top_k,
    &op_rope,         &op_reshape,   &op_expand_dims, &op_transpose,  &op_slice,      &op_index,
    &op_broadcast_to, &op_append,    &op_remove,      &op_quantize,   &op_dequantize, NULL,
};

const Op *op_find(const char *name, Error *error) {
    for (int i = 0; op_table[i]; i++) {
        if (strcmp(op_table[i]->name, name) == 0)
            return op_table[i];
    }
    char known[ERROR_MESSAGE_SIZE] = "";
    for (int i = 0; op_table[i]; i++) {
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", op_table[i]->name);
    }
    error_set(error, ERROR_UNSUPPORTED, "unknown op '%.64s'; the ops are %s", name, known);
    return NULL;
}
