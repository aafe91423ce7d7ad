#include "ops/graph.h"

#include <assert.h>

#include "ops/rewrite.h"
#include "ops/rewriter.h"

int graph_add_input(Graph *graph, const char *name, const TensorType *type, bool resident, Error *error) {
    assert(graph->nodes.count == 0);
    int index = graph->values.count;
    Value value = {.name = name, .type = *type, .node = -1, .resident = resident ? index : -1};
    LIST_APPEND(&graph->arena, &graph->values, value);
    if (graph->arena.failed) {
        error_set(error, ERROR_OUT_OF_MEMORY, "out of host memory");
        return -1;
    }
    return index;
}

TensorType graph_value_type(const Graph *graph, int value) {
    TensorType type = graph->values.items[value].type;
    if (tensor_type_is_quantized(&type)) {
        type.quantization = value_quantization(&graph->values.items[value]);
        type.shape.dims[type.shape.rank - 1] = quantization_row_format(&type.quantization).bytes;
    }
    return type;
}

// An op is checked against what its inputs are to the user.
static bool describe_for_values(const Graph *graph, Node *node, Error *error) {
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i].value < 0)
            continue;
        TensorType type = graph_value_type(graph, node->inputs[i].value);
        node->inputs[i].type = tensor_type_of_values(&type);
    }
    return node->op->describe(node, error);
}

const Node *graph_add_node(Graph *graph, const Op *op, const int *inputs, int input_count,
                           const Setting *settings, int setting_count, Error *error) {
    Node *node = graph_create_node(graph, op, inputs, input_count, error);
    const Node *added = NULL;
    if (node &&
        attributes_read(op->attributes, OP_MAX_ATTRIBUTES, settings, setting_count, node->attributes,
                        error) &&
        describe_for_values(graph, node, error)) {
        if (rewrite_is_needed(graph, node))
            added = rewrite_node(graph, node, settings, setting_count, error);
        else if (graph_commit_node(graph, node, error))
            added = node;
    }
    if (added)
        graph->given_nodes++;
    else
        error_add_context(error, "%s", op->name);
    return added;
}

int graph_add_output(Graph *graph, int value, bool packed, Error *error) {
    Rewriter rewriter = {graph, error};
    return packed ? rewriter_packed(&rewriter, value) : rewriter_floats(&rewriter, value);
}

void graph_release(Graph *graph) {
    arena_release(&graph->arena);
    *graph = (Graph){0};
}
