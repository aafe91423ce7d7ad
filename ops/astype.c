// astype: a copy in another dtype.
#include "ops/op.h"

static bool describe(Node *node, Error *error) {
    (void)error;
    node_describe_elementwise(node, (DType)node->attributes[0].integer, &node->inputs[0].type.shape, -1);
    return true;
}

static void lower(const Task *task, Emitter *emitter) {
    emit_copy(emitter, &task->outputs[0], &task->inputs[0]);
}

const Op op_astype = {
    .name = "astype",
    .summary = "x in another dtype; floats round to nearest even, and truncate to become integers",
    .inputs = {"x"},
    .required_inputs = 1,
    .attributes = {{"dtype", ATTRIBUTE_DTYPE, "of the result", .required = true}},
    .describe = describe,
    .lower = lower,
};
