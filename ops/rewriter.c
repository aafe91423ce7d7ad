#include "ops/rewriter.h"

#include "ops/quantized.h"
#include "ops/table.h"

Value rewriter_value(const Rewriter *rewriter, int value) {
    return value < 0 ? (Value){0} : rewriter->graph->values.items[value];
}

Quantization value_quantization(const Value *value) {
    Quantization quantization = value->type.quantization;
    quantization.size -= value->hidden_before + value->hidden_after;
    return quantization;
}

int rewriter_finish(Rewriter *rewriter, Node *node) {
    rewriter->failed = rewriter->failed || !node || !node->op->describe(node, rewriter->error) ||
                       !graph_commit_node(rewriter->graph, node, rewriter->error);
    return rewriter->failed ? -1 : node->outputs[0].value;
}

int rewriter_add(Rewriter *rewriter, const Op *op, const int *inputs, int input_count,
                 const Setting *settings, int setting_count, const Quantization *quantization) {
    if (rewriter->failed)
        return -1;
    Node *node = graph_create_node(rewriter->graph, op, inputs, input_count, rewriter->error);
    if (node && quantization)
        node->quantization = *quantization;
    rewriter->failed = !node || !attributes_read(op->attributes, OP_MAX_ATTRIBUTES, settings, setting_count,
                                                 node->attributes, rewriter->error);
    return rewriter_finish(rewriter, node);
}

int rewriter_view(Rewriter *rewriter, const char *op, int value, const char *attribute, const Shape *list) {
    Setting setting = {attribute, SETTING_INTEGERS, .integers = list->dims,
                       .integer_count = (size_t)list->rank};
    return rewriter_add(rewriter, op_find(op, rewriter->error), &value, 1, &setting, 1, NULL);
}

int rewriter_move_axes(Rewriter *rewriter, int value, int from, int to, int count) {
    int rank = rewriter_value(rewriter, value).type.shape.rank;
    Shape order = {0};
    for (int axis = 0, other = 0; axis < rank; axis++) {
        if (axis >= to && axis < to + count) {
            shape_append(&order, from + axis - to);
            continue;
        }
        shape_append(&order, other < from ? other : other + count);
        other++;
    }
    return rewriter_view(rewriter, "transpose", value, "axes", &order);
}

int rewriter_mark(Rewriter *rewriter, int value, const Value *like, int axis) {
    if (rewriter->failed)
        return -1;
    Value *marked = &rewriter->graph->values.items[value];
    marked->type.quantization = like->type.quantization;
    marked->type.quantization.axis = axis;
    marked->hidden_before = like->hidden_before;
    marked->hidden_after = like->hidden_after;
    return value;
}

int rewriter_window(Rewriter *rewriter, int value, int64_t start, int64_t stop) {
    Value like = rewriter_value(rewriter, value);
    like.hidden_after += value_quantization(&like).size - stop;
    like.hidden_before += start;
    return rewriter_mark(rewriter, rewriter_move_axes(rewriter, value, 0, 0, 0), &like,
                         like.type.quantization.axis);
}

void rewriter_parts(Rewriter *rewriter, int value, int parts[PART_COUNT]) {
    for (Part part = PART_CODES; part < PART_COUNT; part++)
        parts[part] = -1;
    if (rewriter->failed)
        return;
    Value packed = rewriter_value(rewriter, value);
    Quantization shown = value_quantization(&packed);
    RowFormat whole = quantization_row_format(&packed.type.quantization);
    RowFormat window = quantization_row_format(&shown);
    for (Part part = PART_CODES; (int)part < whole.part_count; part++) {
        int64_t per_element = part == PART_CODES ? scheme_packing(scheme_traits(shown.scheme)) : shown.block;
        int64_t skipped = per_element > 0 ? packed.hidden_before / per_element : 0;
        DType dtype = whole.parts[part].dtype;
        Setting settings[] = {
            {"dtype", SETTING_TEXT, .text = dtype_name(dtype)},
            {"offset", SETTING_INTEGER, whole.parts[part].offset + skipped * dtype_size(dtype)},
            {"count", SETTING_INTEGER, window.parts[part].count},
        };
        parts[part] = rewriter_add(rewriter, &op_part, &value, 1, settings, COUNT_OF(settings), NULL);
    }
}

// The rows are equally long, so the range of their ranges is the tensor's, even where that is a mean.
static int range_of_all(Rewriter *rewriter, int rows, const Quantization *quantization) {
    int ranges = rewriter_add(rewriter, &op_range, &rows, 1, NULL, 0, quantization);
    Value made = rewriter_value(rewriter, ranges);
    int flat =
        rewriter_view(rewriter, "reshape", ranges, "shape", &(Shape){1, {shape_count(&made.type.shape)}});
    return rewriter_add(rewriter, &op_range, &flat, 1, NULL, 0, quantization);
}

int rewriter_quantize(Rewriter *rewriter, int value, const Quantization *quantization, bool per_tensor) {
    int last = rewriter_value(rewriter, value).type.shape.rank - 1;
    int rows =
        quantization->axis == last ? value : rewriter_move_axes(rewriter, value, quantization->axis, last, 1);
    int inputs[] = {rows, per_tensor ? range_of_all(rewriter, rows, quantization) : -1};
    int packed = rewriter_add(rewriter, &op_encode, inputs, COUNT_OF(inputs), NULL, 0, quantization);
    return rewriter_mark(rewriter, packed, &(Value){.type.quantization = *quantization}, quantization->axis);
}

int rewriter_floats(Rewriter *rewriter, int value) {
    Value packed = rewriter_value(rewriter, value);
    if (!tensor_type_is_quantized(&packed.type))
        return value;
    if (packed.dequantized > 0)
        return packed.dequantized;
    Quantization quantization = value_quantization(&packed);
    int parts[PART_COUNT];
    rewriter_parts(rewriter, value, parts);
    int floats = rewriter_add(rewriter, &op_decode, parts, PART_COUNT, NULL, 0, &quantization);
    int last = packed.type.shape.rank - 1;
    if (quantization.axis != last)
        floats = rewriter_move_axes(rewriter, floats, last, quantization.axis, 1);
    rewriter->graph->values.items[value].dequantized = floats;
    return floats;
}

int rewriter_packed(Rewriter *rewriter, int value) {
    Value window = rewriter_value(rewriter, value);
    if (window.hidden_before == 0 && window.hidden_after == 0)
        return value;
    Quantization quantization = value_quantization(&window);
    int parts[PART_COUNT];
    rewriter_parts(rewriter, value, parts);
    int packed = rewriter_add(rewriter, &op_pack, parts, PART_COUNT, NULL, 0, &quantization);
    return rewriter_mark(rewriter, packed, &(Value){.type.quantization = quantization}, quantization.axis);
}
