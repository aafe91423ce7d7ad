// transpose: the axes in another order.
#include "ops/op.h"

// The input's axis that an axis of the output shows.
static int origin(const Node *node, int axis) {
    return (int)node->attributes[0].integers.dims[axis];
}

static bool describe(Node *node, Error *error) {
    const TensorType *x = &node->inputs[0].type;
    Shape *order = &node->attributes[0].integers;
    while (!node->attributes[0].given && order->rank < x->shape.rank)
        shape_append(order, x->shape.rank - 1 - order->rank);
    Shape given = *order;
    unsigned seen = 0;
    node->outputs[0].type.dtype = x->dtype;
    for (int i = 0; i < order->rank; i++) {
        int axis = 0;
        if (!axis_resolve(order->dims[i], &x->shape, &axis, error))
            return false;
        order->dims[i] = axis;
        seen |= 1U << axis;
        shape_append(&node->outputs[0].type.shape, x->shape.dims[axis]);
    }
    if (order->rank != x->shape.rank || seen != (1U << x->shape.rank) - 1)
        return FAIL(error, ERROR_INVALID, "axes %s do not name each axis of %s once",
                    shape_text(&given).chars, shape_text(&x->shape).chars);
    return true;
}

static Box source(const Node *node, const Box *part) {
    Box box = *part;
    for (int axis = 0; axis < part->shape.rank; axis++)
        box_set_range(&box, origin(node, axis), part->start[axis], box_stop(part, axis));
    return box;
}

static bool image(const Node *node, const Box *held, Box *image) {
    *image = *held;
    for (int axis = 0; axis < held->shape.rank; axis++)
        box_set_range(image, axis, held->start[origin(node, axis)], box_stop(held, origin(node, axis)));
    return true;
}

static bool apply(const Node *node, const Box *held, const Box *image, Layout *layout) {
    (void)held;
    Layout result = {image->shape, .offset = layout->offset};
    for (int axis = 0; axis < image->shape.rank; axis++)
        result.strides[axis] = layout->strides[origin(node, axis)];
    *layout = result;
    return true;
}

static void granules(const Node *node, const int64_t *output, int64_t *input) {
    for (int axis = 0; axis < node->outputs[0].type.shape.rank; axis++)
        input[origin(node, axis)] = output[axis];
}

const Op op_transpose = {
    .name = "transpose",
    .summary = "x with its axes in another order",
    .inputs = {"x"},
    .required_inputs = 1,
    .attributes = {{"axes", ATTRIBUTE_INTEGERS,
                    "the axis of x for each of the result; reversed unless given"}},
    .describe = describe,
    .view = &(const ViewHooks){source, image, apply, granules},
};
