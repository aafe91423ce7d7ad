// slice and index, on one axis. An index is a slice of one position that then loses its axis.
#include <inttypes.h>

#include "core/numbers.h"
#include "ops/op.h"

// `describe` leaves these resolved: position i of the result is position START + i * STEP of the input.
enum {
    AXIS,
    START,
    STOP,
    STEP
};

static bool drops_axis(const Node *node) {
    return node->outputs[0].type.shape.rank < node->inputs[0].type.shape.rank;
}

// The result's axis for one of the input's, other than one that is dropped.
static int result_axis(const Node *node, int axis) {
    return axis - (drops_axis(node) && axis > node->attributes[AXIS].integer);
}

static Box source(const Node *node, const Box *part) {
    int sliced = (int)node->attributes[AXIS].integer;
    Box box = box_whole(&node->inputs[0].type.shape);
    for (int axis = 0; axis < box.shape.rank; axis++) {
        if (axis != sliced)
            box_set_range(&box, axis, part->start[result_axis(node, axis)],
                          box_stop(part, result_axis(node, axis)));
    }
    int64_t first = node->attributes[START].integer;
    int64_t last = first;
    if (!drops_axis(node)) {
        first += part->start[sliced] * node->attributes[STEP].integer;
        last += (box_stop(part, sliced) - 1) * node->attributes[STEP].integer;
    }
    box_set_range(&box, sliced, min_i64(first, last), max_i64(first, last) + 1);
    return box;
}

// How many positions of the slice come before it has gone that far from its start.
static int64_t steps_within(int64_t distance, int64_t step, int64_t count) {
    return min_i64(divide_up(max_i64(distance, 0), max_i64(step < 0 ? -step : step, 1)), count);
}

static bool image(const Node *node, const Box *held, Box *image) {
    int sliced = (int)node->attributes[AXIS].integer;
    int64_t start = node->attributes[START].integer;
    int64_t step = node->attributes[STEP].integer;
    int64_t count = drops_axis(node) ? 1 : node->outputs[0].type.shape.dims[sliced];
    int64_t near = step > 0 ? held->start[sliced] - start : start - (box_stop(held, sliced) - 1);
    int64_t first = steps_within(near, step, count);
    int64_t stop = steps_within(near + held->shape.dims[sliced], step, count);
    *image = box_whole(&node->outputs[0].type.shape);
    for (int axis = 0; axis < held->shape.rank; axis++) {
        if (axis != sliced)
            box_set_range(image, result_axis(node, axis), held->start[axis], box_stop(held, axis));
    }
    if (!drops_axis(node))
        box_set_range(image, sliced, first, stop);
    return first < stop;
}

static bool apply(const Node *node, const Box *held, const Box *image, Layout *layout) {
    int sliced = (int)node->attributes[AXIS].integer;
    int64_t step = node->attributes[STEP].integer;
    int64_t first = node->attributes[START].integer - held->start[sliced];
    if (drops_axis(node)) {
        layout_narrow(layout, sliced, first, 1);
        layout_remove_axis(layout, sliced);
    } else {
        layout_narrow(layout, sliced, first + image->start[sliced] * step, image->shape.dims[sliced]);
        layout->strides[sliced] *= step;
    }
    return true;
}

static void granules(const Node *node, const int64_t *output, int64_t *input) {
    int sliced = (int)node->attributes[AXIS].integer;
    for (int axis = 0; axis < node->inputs[0].type.shape.rank; axis++) {
        bool keeps_multiples = axis != sliced || (!drops_axis(node) && node->attributes[STEP].integer == 1 &&
                                                  node->attributes[START].integer % output[axis] == 0);
        if (keeps_multiples)
            input[axis] = output[result_axis(node, axis)];
    }
}

static const ViewHooks hooks = {source, image, apply, granules};

// As Python does: from the end if negative, then into the range from which a walk in that direction can
// start.
static int64_t resolve_bound(const Attribute *bound, int64_t size, bool goes_back, bool is_start) {
    int64_t low = goes_back ? -1 : 0;
    int64_t high = goes_back ? size - 1 : size;
    if (!bound->given)
        return is_start == goes_back ? high : low;
    return clamp_i64(bound->integer < 0 ? bound->integer + size : bound->integer, low, high);
}

static bool describe_slice(Node *node, Error *error) {
    TensorType type = node->inputs[0].type;
    Attribute *given = node->attributes;
    int axis = 0;
    if (!node_resolve_axis(node, AXIS, &type.shape, &axis, error))
        return false;
    int64_t step = clamp_i64(given[STEP].integer, -TENSOR_MAX_BYTES, TENSOR_MAX_BYTES);
    if (step == 0)
        return FAIL(error, ERROR_INVALID, "step must not be 0");
    int64_t start = resolve_bound(&given[START], type.shape.dims[axis], step < 0, true);
    int64_t stop = resolve_bound(&given[STOP], type.shape.dims[axis], step < 0, false);
    type.shape.dims[axis] = steps_within(step < 0 ? start - stop : stop - start, step, INT64_MAX);
    given[START].integer = start;
    given[STEP].integer = type.shape.dims[axis] > 1 ? step : 1;
    node->outputs[0].type = type;
    return true;
}

static bool describe_index(Node *node, Error *error) {
    const TensorType *x = &node->inputs[0].type;
    int64_t index = node->attributes[START].integer;
    int axis = 0;
    if (!node_resolve_axis(node, AXIS, &x->shape, &axis, error))
        return false;
    if (index < -x->shape.dims[axis] || index >= x->shape.dims[axis])
        return FAIL(error, ERROR_INVALID, "index %" PRId64 " is out of range for axis %d of %s", index, axis,
                    shape_text(&x->shape).chars);
    node->attributes[START].integer = index < 0 ? index + x->shape.dims[axis] : index;
    node->attributes[STEP].integer = 1;
    Layout result = layout_dense(&x->shape);
    layout_remove_axis(&result, axis);
    node->outputs[0].type = (TensorType){x->dtype, result.shape};
    return true;
}

const Op op_slice = {
    .name = "slice",
    .summary = "x[start:stop:step] along an axis, by Python's rules",
    .inputs = {"x"},
    .required_inputs = 1,
    .attributes =
        {
            [AXIS] = {"axis", ATTRIBUTE_INTEGER, "along which to slice"},
            [START] = {"start", ATTRIBUTE_INTEGER, "the first position"},
            [STOP] = {"stop", ATTRIBUTE_INTEGER, "the position at which to stop"},
            [STEP] = {"step", ATTRIBUTE_INTEGER, "between positions; may be negative", .fallback = 1},
        },
    .describe = describe_slice,
    .view = &hooks,
};

const Op op_index = {
    .name = "index",
    .summary = "one position of an axis, without that axis",
    .inputs = {"x"},
    .required_inputs = 1,
    .attributes =
        {
            [AXIS] = {"axis", ATTRIBUTE_INTEGER, "into which the index points"},
            [START] = {"index", ATTRIBUTE_INTEGER, "counts from the end if negative", .required = true},
        },
    .describe = describe_index,
    .view = &hooks,
};
