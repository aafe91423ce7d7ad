#include "ops/table.h"

#include <stdio.h>
#include <string.h>

extern const Op op_attention, op_matmul;

const Op *const op_table[] = {
    &op_matmul,
    &op_attention,
    NULL,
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
