// A job keeps its strategy, which is a choice for each node, while a resident grows. So no rule may depend on
// a length that can change: on any but that of a quantized axis.
#include "ops/rewrite.h"

#include <string.h>

#include "ops/matmul.h"
#include "ops/quantized.h"
#include "ops/rewriter.h"

// What a rule gives for a node that it leaves to be run on floats.
enum {
    NO_RULE = -2
};

// One node being rewritten. Its attributes are resolved.
typedef struct {
    Rewriter rewriter;
    Node *node;
    const Setting *settings;
    int setting_count;
    int first;                 // its first input
    Value packed;              // which is this
    Quantization quantization; // and shows this, if it is quantized
} Subject;

static const Attribute *attribute(const Subject *subject, const char *name) {
    int index = 0;
    while (strcmp(subject->node->op->attributes[index].name, name) != 0)
        index++;
    return &subject->node->attributes[index];
}

// Of the packed tensor, for any axis of the values but the quantized one.
static int packed_axis(int axis, int quantized_axis) {
    return axis - (axis > quantized_axis);
}

// The node's own op with its own settings, but for the axis.
static int repeat_on_axis(Subject *subject, const int *inputs, int axis) {
    Setting settings[OP_MAX_ATTRIBUTES + 1];
    memcpy(settings, subject->settings, (size_t)subject->setting_count * sizeof(Setting));
    settings[subject->setting_count] = (Setting){"axis", SETTING_INTEGER, axis};
    return rewriter_add(&subject->rewriter, subject->node->op, inputs, subject->node->input_count, settings,
                        subject->setting_count + 1, NULL);
}

static int mark(Subject *subject, int value, int axis) {
    return rewriter_mark(&subject->rewriter, value, &subject->packed, axis);
}

static int rewrite_quantize(Subject *subject) {
    return rewriter_quantize(&subject->rewriter, rewriter_floats(&subject->rewriter, subject->first),
                             &subject->node->outputs[0].type.quantization,
                             quantize_is_per_tensor(subject->node));
}

static int refuse(Subject *subject, ErrorCode code, const char *message) {
    error_set(subject->rewriter.error, code, "%s %s", tensor_type_text(&subject->packed.type).chars, message);
    subject->rewriter.failed = true;
    return -1;
}

// Its user need not know which views and ops have left a tensor quantized.
static int rewrite_dequantize(Subject *subject) {
    if (tensor_type_is_quantized(&subject->packed.type))
        return rewriter_floats(&subject->rewriter, subject->first);
    if (!subject->packed.was_quantized)
        return refuse(subject, ERROR_INVALID, "is not quantized");
    return rewriter_move_axes(&subject->rewriter, subject->first, 0, 0, 0);
}

static int rewrite_transpose(Subject *subject) {
    const Shape *axes = &attribute(subject, "axes")->integers;
    Shape order = {0};
    int quantized_axis = 0;
    for (int axis = 0; axis < axes->rank; axis++) {
        if (axes->dims[axis] == subject->quantization.axis)
            quantized_axis = axis;
        else
            shape_append(&order, packed_axis((int)axes->dims[axis], subject->quantization.axis));
    }
    shape_append(&order, axes->rank - 1);
    return mark(subject, rewriter_view(&subject->rewriter, "transpose", subject->first, "axes", &order),
                quantized_axis);
}

// Along the quantized axis: a window if it starts on a granule. Else only the granules that it touches are
// dequantized.
static int cut_quantized_axis(Subject *subject, bool is_index) {
    Rewriter *rewriter = &subject->rewriter;
    int axis = subject->quantization.axis;
    int64_t count = is_index ? 1 : subject->node->outputs[0].type.shape.dims[axis];
    if (count == 0)
        return rewriter_window(rewriter, subject->first, 0, 0);
    int64_t first = attribute(subject, is_index ? "index" : "start")->integer;
    int64_t step = is_index ? 1 : attribute(subject, "step")->integer;
    int64_t last = first + (count - 1) * step;
    int64_t granule = quantization_granule(&subject->quantization);
    int64_t start = min_i64(first, last) / granule * granule;
    int window = rewriter_window(rewriter, subject->first, start, max_i64(first, last) + 1);
    if (!is_index && step == 1 && first == start)
        return window;
    int floats = rewriter_floats(rewriter, window);
    Setting settings[] = {
        {"axis", SETTING_INTEGER, axis},
        {is_index ? "index" : "start", SETTING_INTEGER, first - start},
        {"step", SETTING_INTEGER, step},
        {"stop", SETTING_INTEGER, last - start - 1},
    };
    // Going forward, the window ends where the slice does.
    int setting_count = is_index ? 2 : step < 0 && last > start ? 4 : 3;
    return rewriter_add(rewriter, subject->node->op, &floats, 1, settings, setting_count, NULL);
}

static int rewrite_slice(Subject *subject) {
    bool is_index = strcmp(subject->node->op->name, "index") == 0;
    int axis = (int)attribute(subject, "axis")->integer;
    int quantized_axis = subject->quantization.axis;
    if (axis == quantized_axis)
        return cut_quantized_axis(subject, is_index);
    return mark(subject, repeat_on_axis(subject, &subject->first, packed_axis(axis, quantized_axis)),
                quantized_axis - (is_index && axis < quantized_axis));
}

static int rewrite_expand_dims(Subject *subject) {
    int axis = (int)attribute(subject, "axis")->integer;
    int quantized_axis = subject->quantization.axis + (axis <= subject->quantization.axis);
    return mark(subject, repeat_on_axis(subject, &subject->first, packed_axis(axis, quantized_axis)),
                quantized_axis);
}

// Gives the packed rows the node's shape, in which the quantized axis is at `axis`.
static int reshape_rows(Subject *subject, int axis) {
    Layout rows = {subject->node->outputs[0].type.shape};
    layout_remove_axis(&rows, axis);
    shape_append(&rows.shape, subject->packed.type.shape.dims[subject->packed.type.shape.rank - 1]);
    return mark(
        subject,
        rewriter_view(&subject->rewriter, subject->node->op->name, subject->first, "shape", &rows.shape),
        axis);
}

static int rewrite_reshape(Subject *subject) {
    const Shape *given = &attribute(subject, "shape")->integers;
    bool keeps_rows = subject->quantization.axis == subject->packed.type.shape.rank - 1 && given->rank > 0 &&
                      given->dims[given->rank - 1] == subject->quantization.size &&
                      subject->quantization.size > 0;
    return keeps_rows ? reshape_rows(subject, given->rank - 1) : NO_RULE;
}

static int rewrite_broadcast(Subject *subject) {
    const Shape *shape = &subject->node->outputs[0].type.shape;
    int axis = subject->quantization.axis + shape->rank - subject->packed.type.shape.rank;
    return shape->dims[axis] == subject->quantization.size ? reshape_rows(subject, axis) : NO_RULE;
}

// The decoded rows have the indices as their last axis, which then takes their shape and the quantized axis's
// place.
static int take_within_rows(Subject *subject, const int *parts, int indices) {
    Rewriter *rewriter = &subject->rewriter;
    Shape chosen = rewriter_value(rewriter, indices).type.shape;
    int flat = rewriter_view(rewriter, "reshape", indices, "shape", &(Shape){1, {shape_count(&chosen)}});
    int inputs[] = {parts[PART_CODES], parts[PART_SCALES], parts[PART_ZERO_POINTS], flat};
    int floats =
        rewriter_add(rewriter, &op_decode, inputs, COUNT_OF(inputs), NULL, 0, &subject->quantization);
    Shape shape = shape_without_last(&subject->packed.type.shape, 1);
    int row_rank = shape.rank;
    for (int axis = 0; axis < chosen.rank; axis++)
        shape_append(&shape, chosen.dims[axis]);
    floats = rewriter_view(rewriter, "reshape", floats, "shape", &shape);
    return rewriter_move_axes(rewriter, floats, row_rank, subject->quantization.axis, chosen.rank);
}

// Rows are taken from each part, as a product has placed them, and only those are dequantized.
static int rewrite_take(Subject *subject) {
    Rewriter *rewriter = &subject->rewriter;
    int axis = (int)attribute(subject, "axis")->integer;
    int quantized_axis = subject->quantization.axis;
    int indices = subject->node->inputs[1].value;
    int parts[PART_COUNT];
    rewriter_parts(rewriter, subject->first, parts);
    if (axis == quantized_axis)
        return take_within_rows(subject, parts, indices);
    for (Part part = PART_CODES; part < PART_COUNT && parts[part] >= 0; part++)
        parts[part] =
            repeat_on_axis(subject, (int[]){parts[part], indices}, packed_axis(axis, quantized_axis));
    int floats = rewriter_add(rewriter, &op_decode, parts, PART_COUNT, NULL, 0, &subject->quantization);
    int rank = subject->node->outputs[0].type.shape.rank;
    int place = quantized_axis + (axis < quantized_axis ? rank - subject->packed.type.shape.rank : 0);
    return place == rank - 1 ? floats : rewriter_move_axes(rewriter, floats, rank - 1, place, 1);
}

// Floats that are appended are quantized as the resident is.
static int rewrite_update(Subject *subject) {
    Rewriter *rewriter = &subject->rewriter;
    int axis = (int)attribute(subject, "axis")->integer;
    if (axis == subject->quantization.axis)
        return refuse(subject, ERROR_UNSUPPORTED, "cannot change along its quantized axis");
    int inputs[] = {subject->first, subject->node->inputs[1].value};
    if (inputs[1] >= 0) {
        Value added = rewriter_value(rewriter, inputs[1]);
        Quantization own = value_quantization(&added);
        inputs[1] = quantization_equal(&own, &subject->quantization)
                        ? rewriter_packed(rewriter, inputs[1])
                        : rewriter_quantize(rewriter, rewriter_floats(rewriter, inputs[1]),
                                            &subject->quantization, false);
    }
    int quantized_axis = subject->quantization.axis;
    return mark(subject, repeat_on_axis(subject, inputs, packed_axis(axis, quantized_axis)), quantized_axis);
}

// A factor can stay quantized unless that is along a batch axis.
static bool is_quantized_factor(const Subject *subject, int input) {
    Value factor = rewriter_value(&subject->rewriter, subject->node->inputs[input].value);
    return tensor_type_is_quantized(&factor.type) &&
           factor.type.quantization.axis >= factor.type.shape.rank - 2;
}

static int rewrite_matmul(Subject *subject) {
    Rewriter *rewriter = &subject->rewriter;
    const Port *ports = subject->node->inputs;
    int factor = is_quantized_factor(subject, MATMUL_INPUT_B) ? MATMUL_INPUT_B : MATMUL_INPUT_A;
    if (!is_quantized_factor(subject, factor))
        return NO_RULE;
    Value packed = rewriter_value(rewriter, ports[factor].value);
    int parts[PART_COUNT];
    rewriter_parts(rewriter, ports[factor].value, parts);
    int floats = rewriter_floats(rewriter, ports[1 - factor].value);
    int bias = rewriter_floats(rewriter, ports[MATMUL_INPUT_BIAS].value);
    if (rewriter->failed)
        return -1;
    int inputs[] = {floats, parts[PART_CODES], bias, parts[PART_SCALES], parts[PART_ZERO_POINTS]};
    Node *node =
        graph_create_node(rewriter->graph, &op_quantized_matmul, inputs, COUNT_OF(inputs), rewriter->error);
    if (node) {
        memcpy(node->attributes, subject->node->attributes, sizeof node->attributes);
        node->quantization = value_quantization(&packed);
        node->has_quantized_first = factor == MATMUL_INPUT_A;
        // The parts have the quantized axis last, so they may be the transposed factor's.
        if (node->quantization.axis != packed.type.shape.rank - 1)
            node->attributes[factor == MATMUL_INPUT_A ? MATMUL_TRANSPOSE_A : MATMUL_TRANSPOSE_B].integer ^= 1;
    }
    return rewriter_finish(rewriter, node);
}

static const struct {
    const char *op;
    int (*rewrite)(Subject *subject);
    bool needs_first; // it applies only if the first input is quantized
} rules[] = {
    {"quantize", rewrite_quantize},
    {"dequantize", rewrite_dequantize},
    {"matmul", rewrite_matmul},
    {"transpose", rewrite_transpose, true},
    {"slice", rewrite_slice, true},
    {"index", rewrite_slice, true},
    {"expand_dims", rewrite_expand_dims, true},
    {"reshape", rewrite_reshape, true},
    {"broadcast_to", rewrite_broadcast, true},
    {"take", rewrite_take, true},
    {"append", rewrite_update, true},
    {"remove", rewrite_update, true},
};

bool rewrite_is_needed(const Graph *graph, const Node *node) {
    for (int i = 0; i < node->input_count; i++) {
        int value = node->inputs[i].value;
        if (value >= 0 && tensor_type_is_quantized(&graph->values.items[value].type))
            return true;
    }
    return node->op == &op_quantize || node->op == &op_dequantize;
}

const Node *rewrite_node(Graph *graph, Node *node, const Setting *settings, int setting_count, Error *error) {
    if (setting_count > OP_MAX_ATTRIBUTES) {
        error_set(error, ERROR_INVALID, "it has too many attributes");
        return NULL;
    }
    for (int i = 0; i < node->output_count; i++) {
        if (!tensor_type_check(&node->outputs[i].type, error))
            return NULL;
    }
    Subject subject = {{graph, error}, node, settings, setting_count, node->inputs[0].value};
    subject.packed = rewriter_value(&subject.rewriter, subject.first);
    subject.quantization = value_quantization(&subject.packed);
    int result = NO_RULE;
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        if (strcmp(rules[i].op, node->op->name) == 0 &&
            (!rules[i].needs_first || tensor_type_is_quantized(&subject.packed.type)))
            result = rules[i].rewrite(&subject);
    }
    if (result != NO_RULE)
        return subject.rewriter.failed ? NULL : graph->nodes.items[graph->values.items[result].node];
    for (int i = 0; i < node->input_count; i++)
        node->inputs[i].value = rewriter_floats(&subject.rewriter, node->inputs[i].value);
    return !subject.rewriter.failed && graph_commit_node(graph, node, error) ? node : NULL;
}
