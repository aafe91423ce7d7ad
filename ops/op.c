#include "ops/op.h"

#include <inttypes.h>

#include "core/numbers.h"

int op_named_inputs(const Op *op) {
    int count = 0;
    while (count < OP_MAX_NAMED_INPUTS && op->inputs[count])
        count++;
    return count;
}

int port_axis_of(const Port *port, int label) {
    for (int axis = 0; axis < port->type.shape.rank; axis++) {
        if (port->axes[axis].divisor > 0 && port->axes[axis].label == label)
            return axis;
    }
    return -1;
}

typedef struct {
    int64_t start;
    int64_t stop;
} Range;

static inline Range port_range(const Port *port, int index, const Box *box) {
    const Axis *axis = &port->axes[index];
    int64_t size = port->type.shape.dims[index];
    if (axis->divisor == 0)
        return (Range){0, size};
    int64_t start = box->start[axis->label];
    int64_t stop = start + box->shape.dims[axis->label];
    if (axis->divisor > 1) {
        start /= axis->divisor;
        stop = divide_up(stop, axis->divisor);
    }
    return (Range){clamp_i64(start - axis->offset, 0, size), clamp_i64(stop - axis->offset, 0, size)};
}

Box port_box(const Port *port, const Box *box) {
    Box part = box_whole(&port->type.shape);
    for (int index = 0; index < part.shape.rank; index++) {
        Range range = port_range(port, index, box);
        box_set_range(&part, index, range.start, range.stop);
    }
    return part;
}

// Without making the box, since the planner asks this more than anything else.
static double port_bytes(const Port *port, const Box *box) {
    if (!port_is_present(port))
        return 0;
    int64_t bytes = dtype_size(port->type.dtype);
    for (int index = 0; index < port->type.shape.rank; index++) {
        Range range = port_range(port, index, box);
        bytes *= range.stop - range.start;
    }
    return (double)bytes;
}

double node_operand_bytes(const Node *node, const Box *box) {
    double bytes = 0;
    for (int i = 0; i < node->input_count; i++)
        bytes += port_bytes(&node->inputs[i], box);
    for (int i = 0; i < node->output_count; i++)
        bytes += port_bytes(&node->outputs[i], box);
    return bytes;
}

Cost node_cost(const Node *node, const Box *box) {
    // A label space can be far larger than any tensor, so its size is not an integer.
    Cost cost = {.operations = 1, .bytes = node_operand_bytes(node, box)};
    for (int label = 0; label < box->shape.rank; label++)
        cost.operations *= (double)box->shape.dims[label];
    if (node->op->cost)
        node->op->cost(node, box, &cost);
    return cost;
}

int node_add_label(Node *node, LabelKind kind, int64_t size, const char *name) {
    int label = node->space.rank;
    shape_append(&node->space, size);
    node->labels[label] = (Label){.kind = kind, .granule = 1, .least = 1, .name = name};
    return label;
}

void node_add_free_labels(Node *node, const Shape *shape, const char *name) {
    static const char *const axis_names[MAX_RANK] = {"axis 0", "axis 1", "axis 2", "axis 3", "axis 4",
                                                     "axis 5", "axis 6", "axis 7", "axis 8", "axis 9"};
    for (int axis = 0; axis < shape->rank; axis++)
        node_add_label(node, LABEL_FREE, shape->dims[axis], name ? name : axis_names[axis]);
}

void port_follow(Port *port, int axis, const Node *node, int label) {
    if (axis >= 0 && port->type.shape.dims[axis] == node->space.dims[label])
        port->axes[axis] = (Axis){.label = label, .divisor = 1};
}

void port_follow_run(Port *port, int axis_end, const Node *node, int label_end, int count) {
    for (int back = 1; back <= count; back++)
        port_follow(port, axis_end - back, node, label_end - back);
}

void node_describe_elementwise(Node *node, DType dtype, const Shape *shape, int whole_axis) {
    node->outputs[0].type = (TensorType){dtype, *shape};
    node_add_free_labels(node, shape, NULL);
    for (int i = -1; i < node->input_count; i++) {
        Port *port = i < 0 ? &node->outputs[0] : &node->inputs[i];
        port_follow_run(port, port->type.shape.rank, node, shape->rank, shape->rank);
    }
    if (whole_axis >= 0)
        node->labels[whole_axis].least = max_i64(shape->dims[whole_axis], 1);
}

bool axis_resolve(int64_t given, const Shape *shape, int *axis, Error *error) {
    if (given < -shape->rank || given >= shape->rank)
        return FAIL(error, ERROR_INVALID, "axis %" PRId64 " is out of range for shape %s", given,
                    shape_text(shape).chars);
    *axis = (int)(given < 0 ? given + shape->rank : given);
    return true;
}

bool node_resolve_axis(Node *node, int attribute, const Shape *shape, int *axis, Error *error) {
    if (!axis_resolve(node->attributes[attribute].integer, shape, axis, error))
        return false;
    node->attributes[attribute].integer = *axis;
    return true;
}

bool node_check_broadcast(const Node *node, int input, const Shape *shape, Error *error) {
    const Shape *given = &node->inputs[input].type.shape;
    Shape joined;
    if (!shape_broadcast(given, shape, &joined) || !shape_equal(&joined, shape))
        return FAIL(error, ERROR_INVALID, "%s %s does not broadcast to %s", node->op->inputs[input],
                    shape_text(given).chars, shape_text(shape).chars);
    return true;
}

DType node_float_dtype(const Node *node, int count) {
    DType dtype = DTYPE_NONE;
    for (int i = 0; i < count; i++) {
        const Port *input = &node->inputs[i];
        if (port_is_present(input) && dtype_is_float(input->type.dtype))
            dtype = dtype == DTYPE_NONE ? input->type.dtype : dtype_promote(dtype, input->type.dtype);
    }
    return dtype == DTYPE_NONE ? DTYPE_F64 : dtype;
}

Shape shape_without_last(const Shape *shape, int count) {
    Shape rest = *shape;
    rest.rank = (int)max_i64(shape->rank - count, 0);
    return rest;
}
