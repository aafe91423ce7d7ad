// rms_norm and layer_norm, over the last axis, which is never cut.
#include "ops/op.h"

enum {
    X,
    WEIGHT,
    BIAS
};

static bool describe(Node *node, Error *error) {
    const Shape *shape = &node->inputs[X].type.shape;
    if (shape->rank == 0)
        return FAIL(error, ERROR_INVALID, "x must have an axis");
    if (node->attributes[0].number < 0)
        return FAIL(error, ERROR_INVALID, "eps must not be negative");
    if (!node_check_broadcast(node, WEIGHT, shape, error) || !node_check_broadcast(node, BIAS, shape, error))
        return false;
    node_describe_elementwise(node, node_float_dtype(node, 3), shape, shape->rank - 1);
    return true;
}

static void lower_as(const Task *task, RowsFunction function, Emitter *emitter) {
    const Operand *out = &task->outputs[0];
    Kernel kernel = {KERNEL_ROWS, {[ROWS_OUT] = *out}, .rows = {function, task->node->attributes[0].number}};
    for (int input = X; input <= BIAS; input++) {
        kernel.operands[ROWS_X + input] = emit_as_float(emitter, &task->inputs[input], out->dtype);
        operand_match_batch(&kernel.operands[ROWS_X + input], out, 0);
    }
    emitter->kernel(emitter, &kernel);
}

static void lower_rms(const Task *task, Emitter *emitter) {
    lower_as(task, ROWS_RMS_NORM, emitter);
}

static void lower_layer(const Task *task, Emitter *emitter) {
    lower_as(task, ROWS_LAYER_NORM, emitter);
}

const Op op_rms_norm = {
    .name = "rms_norm",
    .summary = "x / sqrt(mean(x^2) + eps) * weight, over the last axis",
    .inputs = {"x", "weight"},
    .required_inputs = 2,
    .attributes = {{"eps", ATTRIBUTE_NUMBER, "added to the mean square", .fallback = 1e-5}},
    .describe = describe,
    .lower = lower_rms,
};

const Op op_layer_norm = {
    .name = "layer_norm",
    .summary = "(x - mean(x)) / sqrt(variance(x) + eps) * weight + bias, over the last axis",
    .inputs = {"x", "weight", "bias"},
    .required_inputs = 2,
    .attributes = {{"eps", ATTRIBUTE_NUMBER, "added to the variance", .fallback = 1e-5}},
    .describe = describe,
    .lower = lower_layer,
};
