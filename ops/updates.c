// append and remove, which make the next version of a resident tensor.
#include <inttypes.h>

#include "core/numbers.h"
#include "ops/op.h"

enum {
    RESIDENT,
    TENSOR
};
enum {
    AXIS,
    START,
    STOP
};

// `describe` leaves the range in the attributes, also for an append.
static Splice splice(const Node *node) {
    const Attribute *given = node->attributes;
    return (Splice){(int)given[AXIS].integer, given[START].integer, given[STOP].integer};
}

static bool describe_append(Node *node, Error *error) {
    TensorType type = node->inputs[RESIDENT].type;
    const TensorType *added = &node->inputs[TENSOR].type;
    int axis = 0;
    if (!node_resolve_axis(node, AXIS, &type.shape, &axis, error))
        return false;
    node->attributes[START].integer = node->attributes[STOP].integer = type.shape.dims[axis];
    if (added->dtype != type.dtype || !shape_extend(&type.shape, &added->shape, axis))
        return FAIL(error, ERROR_INVALID,
                    "%s does not fit the end of axis %d of %s: the dtypes and the other sizes must agree",
                    tensor_type_text(added).chars, axis, tensor_type_text(&type).chars);
    node->outputs[0].type = type;
    return true;
}

static bool describe_remove(Node *node, Error *error) {
    TensorType type = node->inputs[RESIDENT].type;
    int axis = 0;
    if (!node_resolve_axis(node, AXIS, &type.shape, &axis, error))
        return false;
    int64_t size = type.shape.dims[axis];
    int64_t start = node->attributes[START].integer;
    int64_t stop = node->attributes[STOP].given ? node->attributes[STOP].integer : size;
    // A bound from the end meets a length that the caller may not know, so it can make the range empty.
    if (start > size || stop > size || (start > stop && (start < 0) == (stop < 0)))
        return FAIL(error, ERROR_INVALID, "%" PRId64 ":%" PRId64 " is not a range within axis %d of %s",
                    start, stop, axis, shape_text(&type.shape).chars);
    start = start < 0 ? max_i64(start + size, 0) : start;
    stop = max_i64(stop < 0 ? stop + size : stop, start);
    node->attributes[START].integer = start;
    node->attributes[STOP].integer = stop;
    type.shape.dims[axis] -= stop - start;
    node->outputs[0].type = type;
    return true;
}

const Op op_append = {
    .name = "append",
    .summary = "grows a resident tensor at the end of an axis",
    .inputs = {"resident", "tensor"},
    .required_inputs = 2,
    .attributes = {[AXIS] = {"axis", ATTRIBUTE_INTEGER, "along which it grows"}},
    .describe = describe_append,
    .splice = splice,
};

const Op op_remove = {
    .name = "remove",
    .summary = "takes a range of an axis out of a resident tensor",
    .inputs = {"resident"},
    .required_inputs = 1,
    .attributes =
        {
            [AXIS] = {"axis", ATTRIBUTE_INTEGER, "along which it shrinks"},
            [START] = {"start", ATTRIBUTE_INTEGER,
                       "the first position to go; counts from the end if negative"},
            [STOP] = {"stop", ATTRIBUTE_INTEGER, "the first position after them; likewise"},
        },
    .describe = describe_remove,
    .splice = splice,
};
