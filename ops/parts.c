// The parts of packed tensors: the view that shows one, and how ops take them.
#include <stddef.h>

#include "ops/quantized.h"

enum {
    DTYPE,
    OFFSET,
    COUNT
};

static int last_axis(const Node *node) {
    return node->inputs[0].type.shape.rank - 1;
}

static int64_t element_size(const Node *node) {
    return dtype_size(node->outputs[0].type.dtype);
}

static bool describe(Node *node, Error *error) {
    (void)error;
    node->outputs[0].type = (TensorType){(DType)node->attributes[DTYPE].integer, node->inputs[0].type.shape};
    node->outputs[0].type.shape.dims[last_axis(node)] = node->attributes[COUNT].integer;
    return true;
}

static Box source(const Node *node, const Box *part) {
    int last = last_axis(node);
    int64_t offset = node->attributes[OFFSET].integer;
    Box box = *part;
    box_set_range(&box, last, offset + part->start[last] * element_size(node),
                  offset + box_stop(part, last) * element_size(node));
    return box;
}

static bool image(const Node *node, const Box *held, Box *image) {
    int last = last_axis(node);
    int64_t offset = node->attributes[OFFSET].integer;
    int64_t start = divide_up(max_i64(held->start[last] - offset, 0), element_size(node));
    int64_t stop = min_i64(max_i64(box_stop(held, last) - offset, 0) / element_size(node),
                           node->attributes[COUNT].integer);
    *image = *held;
    box_set_range(image, last, start, stop);
    return start < stop;
}

// The held box is always the source of the image.
static bool apply(const Node *node, const Box *held, const Box *image, Layout *layout) {
    (void)held;
    (void)image;
    if (!layout_can_group_bytes(layout, element_size(node)))
        return false;
    layout_group_bytes(layout, element_size(node));
    return true;
}

static void granules(const Node *node, const int64_t *output, int64_t *input) {
    for (int axis = 0; axis < last_axis(node); axis++)
        input[axis] = output[axis];
}

const Op op_part = {
    .name = "part",
    .inputs = {"packed"},
    .required_inputs = 1,
    .attributes = {[DTYPE] = {"dtype", ATTRIBUTE_DTYPE},
                   [OFFSET] = {"offset", ATTRIBUTE_INTEGER},
                   [COUNT] = {"count", ATTRIBUTE_INTEGER}},
    .describe = describe,
    .view = &(const ViewHooks){source, image, apply, granules},
};

void part_follow(Port *port, Part part, Node *node, int label) {
    const Quantization *quantization = &node->quantization;
    int64_t divisor =
        part == PART_CODES ? scheme_packing(scheme_traits(quantization->scheme)) : quantization->block;
    port->axes[port->type.shape.rank - 1] = (Axis){.label = label, .divisor = divisor};
    node->labels[label].granule = quantization_granule(quantization);
}

Operand emit_as_narrow_float(Emitter *emitter, const Operand *x) {
    bool suits = !operand_is_present(x) || (dtype_is_float(x->dtype) && x->dtype != DTYPE_F64);
    return suits ? *x : emit_converted(emitter, x, DTYPE_F32);
}

Operand emit_as_part(Emitter *emitter, const Operand *part) {
    int last = part->layout.shape.rank - 1;
    bool suits =
        !operand_is_present(part) || part->layout.shape.dims[last] <= 1 || part->layout.strides[last] == 1;
    return suits ? *part : emit_converted(emitter, part, part->dtype);
}

Operand emit_narrow_output(Emitter *emitter, const Operand *out) {
    return out->dtype == DTYPE_F64 ? emitter->temporary(emitter, DTYPE_F32, &out->layout.shape) : *out;
}

void emit_widening(Emitter *emitter, const Operand *out, const Operand *written) {
    if (written->dtype != out->dtype)
        emit_copy(emitter, out, written);
}
