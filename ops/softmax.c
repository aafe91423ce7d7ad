// softmax along one axis, which is never cut.
#include "ops/op.h"

static bool describe(Node *node, Error *error) {
    const Shape *shape = &node->inputs[0].type.shape;
    int axis = 0;
    if (!node_resolve_axis(node, 0, shape, &axis, error))
        return false;
    node_describe_elementwise(node, node_float_dtype(node, 1), shape, axis);
    return true;
}

static void lower(const Task *task, Emitter *emitter) {
    const Operand *out = &task->outputs[0];
    Kernel kernel = {KERNEL_ROWS,
                     {[ROWS_OUT] = *out, [ROWS_X] = emit_as_float(emitter, &task->inputs[0], out->dtype)},
                     .rows.function = ROWS_SOFTMAX};
    emit_along_axis(emitter, &kernel, (int)task->node->attributes[0].integer);
}

const Op op_softmax = {
    .name = "softmax",
    .summary = "exp(x) / sum(exp(x)) along an axis",
    .inputs = {"x"},
    .required_inputs = 1,
    .attributes = {{"axis", ATTRIBUTE_INTEGER, "along which the results sum to 1", .fallback = -1}},
    .describe = describe,
    .lower = lower,
};
